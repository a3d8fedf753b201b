package replay

import "slices"

// table is the totals of a set of keys: one rule's, or all addresses.
type table struct {
	Counts
	id    int
	gauge gauge

	clients, refusedClients int64
	// onlyHere counts the clients that had a refusal, but none under the other rules file.
	onlyHere         int64
	top, topOnlyHere []Client
	// needs counts the clients by the least limit that would have left them untouched.
	needs map[int64]int64
}

func (t *table) add(c *client, top int) {
	if c.Requests == 0 {
		return
	}
	t.clients++
	t.Counts = t.plus(c.Counts)
	t.top = rank(t.top, c.Client, top)
	if c.Refused > 0 {
		t.refusedClients++
		if !c.refusedElsewhere {
			t.onlyHere++
			t.topOnlyHere = rank(t.topOnlyHere, c.Client, top)
		}
	}
	if c.need > 0 {
		t.needs[c.need]++
	}
}

// rank keeps the top clients: the most refused, then the most delayed, then the busiest. To spare
// a sort for each, it keeps up to twice as many; see ranked.
func rank(clients []Client, c Client, top int) []Client {
	if len(clients) > 2*top {
		clients = ranked(clients, top)
	}
	return append(clients, c)
}

func ranked(clients []Client, top int) []Client {
	slices.SortFunc(clients, Client.compare)
	return clients[:min(len(clients), top)]
}
