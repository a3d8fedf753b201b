package replay

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/offline/replay/spool"
)

// It takes a million clients to fill a clientTotals through the logs, so this writes one part by itself.
func TestClientTotalsIsExactPastItsRoom(t *testing.T) {
	const clients = 3 * maxClients
	var file spool.File
	defer file.Close()
	j := newJournal(&file, 1)
	table, p := j.newTable(slotFinder{}), file.NewList()
	for round := range 3 { // in which every client, every second one, and every fourth one starts a long request
		for client := 0; client < clients; client += 1 << round {
			writeKey(&p.Records, strconv.Itoa(client), int64(round))
			writeEntry(&p.Records, entry{amount: int64(time.Hour), table: table.id, marks: arrived | allowed})
			p.End()
		}
	}
	writeKey(&p.Records, strconv.Itoa(clients-1), 0)
	writeEntry(&p.Records, entry{table: table.id, marks: arrived | refused})

	c := newClientTotals(j)
	c.addUp(t.Context(), p)
	if want := map[need]int64{{count: 1}: clients / 2, {count: 2}: clients / 4, {count: 3}: clients / 4}; !maps.Equal(table.needs, want) {
		t.Errorf("needs %v, want %v", table.needs, want)
	}
	got := table.all.result()
	if want := []Client{{Key: strconv.Itoa(clients - 1), Counts: Counts{2, 1, 1, 0}}}; got.Count != clients || got.Refused != 1 || !slices.Equal(got.Top, want) {
		t.Errorf("got %+v", got)
	}
	if cap(c.clients) > 2*maxClients {
		t.Errorf("it made room for %d clients", cap(c.clients))
	}
}
