package room

import (
	"testing"
	"time"
)

// fleet is some nodes' views of a line of 100,000, and the counts that they share.
type fleet struct {
	nodes  []Line
	shared Counts
	now    time.Time
}

func newFleet(nodes int) *fleet {
	return &fleet{make([]Line, nodes), Counts{Issued: 100_000}, time.Unix(1e9, 0)}
}

// read is a node's reading while 3 s of turns are booked, at which numbers are called at the rate.
func (f *fleet) read(node int) {
	l := &f.nodes[node]
	f.shared.Called = max(f.shared.Called, l.Counts().Called)
	l.Update(Reading{Counts: f.shared, Rate: 10, Backlog: 3 * time.Second}, f.now)
}

func TestManyNodesCallAtTheSpeedOfOne(t *testing.T) {
	for _, c := range []struct {
		nodes int
		gap   time.Duration // between two readings in the fleet
	}{{1, ReadEvery}, {1, 20 * time.Second}, {20, ReadEvery / 20}, {3, time.Second}} {
		f := newFleet(c.nodes)
		for i := range int(10 * time.Minute / c.gap) {
			f.now = f.now.Add(c.gap)
			f.read(i % c.nodes)
		}
		if called := f.shared.Called; called < 5500 || called > 6050 {
			t.Errorf("%+v called %d numbers in the time for 6,000", c, called)
		}
	}
}

func TestNodeThatWasIdleCallsNobodyEarly(t *testing.T) {
	f := newFleet(1)
	f.shared.Issued = 0
	f.read(0)
	f.shared.Issued, f.now = 1000, f.now.Add(time.Hour) // the line has only just formed, at other nodes
	if f.read(0); f.nodes[0].Counts().Called > 5 || f.nodes[0].IsOpen(f.now) {
		t.Errorf("%+v", f.nodes[0].Counts())
	}
}

func TestNodeThatHearsAPollBeforeItsFirstReadingCallsNobodyEarly(t *testing.T) {
	f := newFleet(1)
	f.shared.Called = 100
	f.nodes[0].Learn(Counts{Issued: 90_000, Called: 100})
	if f.read(0); f.nodes[0].Counts().Called > 105 {
		t.Errorf("%+v", f.nodes[0].Counts())
	}
}

func TestLineThatStoodStillMovesOnAtItsUsualSpeed(t *testing.T) {
	f := newFleet(1)
	for range 10 * time.Minute / ReadEvery {
		f.now = f.now.Add(ReadEvery)
		f.nodes[0].Update(Reading{}, f.now) // as while the store fails
		f.nodes[0].Learn(f.shared)
	}
	for range time.Second / ReadEvery {
		f.now = f.now.Add(ReadEvery)
		f.read(0)
	}
	if called := f.nodes[0].Counts().Called; called != 10 {
		t.Errorf("called %d numbers in the time for 10", called)
	}
}

// Those far back were told to stay away for longer than the new rate would take to reach them.
func TestRaisingTheRateCallsNobodyWhoIsAway(t *testing.T) {
	for _, from := range []float64{0, 5} {
		var l Line
		start, counts := time.Unix(1e9, 0), Counts{Issued: 100_000}
		l.Update(Reading{Counts: counts, Rate: from, Backlog: time.Hour}, start)
		away := make([]time.Duration, counts.Issued+1)
		for number := range away {
			away[number] = l.StandingOf(int64(number)).Poll
		}
		for at := ReadEvery; at <= time.Minute; at += ReadEvery {
			l.Update(Reading{Counts: counts, Rate: 1000, Backlog: 3 * time.Second}, start.Add(at))
			if called := l.Counts().Called; away[called] > max(at, MinPoll) {
				t.Fatalf("from %g/s, number %d was called after %v, and is away for %v", from, called, at, away[called])
			}
		}
		if called := l.Counts().Called; called < 29_000 {
			t.Errorf("from %g/s, only %d were called in a minute", from, called)
		}
	}
}

func TestStanding(t *testing.T) {
	var l Line
	now := time.Unix(1e9, 0)
	l.Update(Reading{Counts: Counts{Issued: 5000, Called: 100, Claimed: 100}, Rate: 10, Backlog: 3 * time.Second}, now)
	if got, want := l.StandingOf(l.Counts().Called+801), (Standing{831, 84 * time.Second, 10 * time.Second}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if places, _ := l.Length(now.Add(time.Hour)); places != 0 {
		t.Errorf("%d places, though nobody has polled for an hour", places)
	}
}
