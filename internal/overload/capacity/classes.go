package capacity

import "time"

const mostClasses = 256

// A ClassID names a kind of work, such as a route. Zero is work of no known kind.
type ClassID uint64

// A Class is what a [Limit] knows of one kind of work. Under overload, a class
// is spared the limit once it has shown that it does not stand in the queue.
// A new one has shown nothing, so inventing classes gains nothing.
type Class struct {
	table *classes
	id    ClassID
	uses  int // halved whenever another class wants its place

	inFlight int
	ages     ages
	watch    watch
	large    bool // it has so much in flight when healthy that it would hide the trouble of others
	queueing bool // it has been seen to queue in this overload, or was not known before
	spared   bool
}

// classes holds the classes that are most in use.
type classes struct {
	byID   map[ClassID]*Class
	all    []*Class // the first has the work of no known kind
	hand   int      // the next to be asked for its place
	spared int      // work in flight
}

// find returns the class, or else the one for work of no known kind.
func (t *classes) find(id ClassID) *Class {
	if c := t.byID[id]; c != nil {
		return c
	}
	return t.all[0]
}

// use is find, but first makes room for the class if it can.
func (t *classes) use(id ClassID) *Class {
	c := t.byID[id]
	switch {
	case c != nil:
		c.uses = min(c.uses+1, 1<<10)
		return c
	case len(t.all) <= mostClasses:
		c = new(Class)
		t.all = append(t.all, c)
	default:
		c, t.hand = t.all[1+t.hand], (t.hand+1)%mostClasses
		if c.uses /= 2; c.uses > 0 || c.inFlight > 0 {
			return t.all[0]
		}
		delete(t.byID, c.id)
	}
	*c, t.byID[id] = Class{table: t, id: id, queueing: true}, c
	return c
}

func (c *Class) count(began time.Duration, change int) {
	c.ages.change(began, float64(change))
	if c.inFlight += change; c.spared {
		c.table.spared += change
	}
}

// Leave takes work that began at the given time out of its class, which may be nil, without a sample.
func (c *Class) Leave(began time.Duration) {
	if c != nil {
		c.count(began, -1)
	}
}

// review decides whether to spare the class, given the base latency of the work that is limited.
// It is spared if it is far too quick to stand in that queue, or if it goes on as it did before.
func (c *Class) review(limited float64, backlog bool) {
	usual, latency := c.watch.base.weighted(), c.ages.weighted()
	if c.watch.recent.count > 1 {
		latency = max(latency, c.watch.recent.weighted())
	}
	quick := max(usual, latency) < limited/4 && !c.watch.crowded()
	// A class that is seldom in flight cannot show which it is, and many such would keep a backlog up.
	steady := !c.queueing && !c.swollen() && (!backlog || c.watch.base.inFlight() > 0.7)
	c.spare(c.id != 0 && usual > 0 && (quick || steady))
}

// busy reports whether the class has many calls in flight that do not queue. One that
// has only just come may seem so while it stands in the queue of others.
func (c *Class) busy() bool {
	base := &c.watch.base
	return c.id != 0 && c.ages.count >= leastFlood && c.ages.count < slowFactor*c.watch.working() && base.span > max(base.weighted(), 1)
}

// swollen reports whether the class has far more in flight than usual.
func (c *Class) swollen() bool { return float64(c.inFlight) > 3*c.watch.base.inFlight()+1 }

func (c *Class) spare(spared bool) {
	switch {
	case spared && !c.spared:
		c.table.spared += c.inFlight
	case !spared && c.spared:
		c.table.spared -= c.inFlight
	}
	c.spared = spared
}

// Spared reports whether the class, which may be nil, is now spared the limit.
func (c *Class) Spared() bool { return c != nil && c.spared }
