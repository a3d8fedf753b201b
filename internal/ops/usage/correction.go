package usage

import (
	"strconv"
	"sync/atomic"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// Claim is how a try to settle a ticket has ended.
type Claim int

const (
	// Won is for the one try that settled the ticket.
	Won Claim = iota
	// Lost is for a try that found the ticket settled.
	Lost
	// Unknown is for a try that cannot tell, as when the store's answer is lost.
	Unknown
)

// series numbers the marks of one partition, so that the store's bits for them lie close together.
type series struct {
	name string
	last atomic.Uint64
}

// NewMark returns a mark for the correction to a key's charge. No other correction has it, on any node.
func (l *Ledger) NewMark(key string) store.Mark {
	partition := l.store.UsagePartition(key)
	known, ok := l.series.Load(partition)
	if !ok {
		known, _ = l.series.LoadOrStore(partition, &series{name: l.tally.writer + "." + strconv.Itoa(partition)})
	}
	s := known.(*series)
	return store.Mark{Series: s.name, Serial: s.last.Add(1)}
}

// Correct counts a ticket's corrections, unless claim says that another try has settled it.
//
// Those with a mark are journaled before claim is called, and stand when in doubt, since the store counts
// a mark once. So neither a lost answer nor a crash leaves the estimate, whether or not the caller tries
// again. Those with no mark, or no room, count only if the claim is won.
func (l *Ledger) Correct(corrections []store.UsageEntry, claim func() Claim) {
	decide := make([]func(bool), len(corrections))
	for i := range corrections {
		if e := &corrections[i]; e.Once != (store.Mark{}) {
			decide[i] = l.tally.propose(e)
			signal(l.added)
		}
	}
	outcome := Unknown
	defer func() { // also after a panic, or no flush would ever end
		for i, e := range corrections {
			switch {
			case decide[i] != nil:
				decide[i](outcome != Lost)
			case outcome == Won:
				e.Once = store.Mark{}
				l.Add(&e)
			case outcome == Unknown && e.Once != (store.Mark{}):
				l.dropped.Add(1)
			}
		}
	}()
	outcome = claim()
}
