// Package deadline keeps a connection's deadline where it is moved far more often than it is met.
package deadline

import (
	"sync"
	"time"
)

// Lazy stands in front of a connection's own deadline, which resets a timer at every move. It has one
// alarm that only an earlier deadline moves, and tells the connection only whether its time is up.
// It is safe for concurrent use.
type Lazy struct {
	set func(time.Time) error

	mu               sync.Mutex
	wanted           time.Time
	alarm            *time.Timer
	rings            time.Time // when the alarm does, or zero if it is off
	expired, stopped bool
}

// New takes a connection's SetDeadline or SetReadDeadline, which nothing else may then call.
func New(set func(time.Time) error) *Lazy { return &Lazy{set: set} }

// Set moves the deadline. The zero time is none.
func (d *Lazy) Set(t time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.wanted = t; !d.rings.IsZero() && t.After(d.rings) {
		d.setExpired(false) // the alarm will look again
	} else {
		d.check()
	}
}

// Stop frees the alarm of a connection that is closed.
func (d *Lazy) Stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped = true; d.alarm != nil {
		d.alarm.Stop()
	}
}

func (d *Lazy) ring() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rings = time.Time{}
	d.check()
}

func (d *Lazy) check() {
	if d.wanted.IsZero() || d.stopped {
		d.setExpired(false)
		return
	}
	left := time.Until(d.wanted)
	if d.setExpired(left <= 0); d.expired {
		return
	}
	if d.rings = d.wanted; d.alarm == nil {
		d.alarm = time.AfterFunc(left, d.ring)
	} else {
		d.alarm.Reset(left)
	}
}

func (d *Lazy) setExpired(expired bool) {
	if expired == d.expired {
		return
	}
	var t time.Time
	if d.expired = expired; expired {
		t = time.Unix(1, 0)
	}
	_ = d.set(t) // It fails only if the connection's reads and writes will.
}
