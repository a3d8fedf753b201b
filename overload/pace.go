package overload

import "time"

// pace predicts how fast a full set of slots turns over.
type pace struct {
	hold      time.Duration // moving mean of how long a slot is held; 0 if unknown
	lastStart time.Duration
}

func (p *pace) observe(held time.Duration) {
	if p.hold == 0 {
		p.hold = held
		return
	}
	// One straggler must not make the queue look hopeless.
	p.hold += (min(held, 8*p.hold) - p.hold) / 4
}

// turns is the time in which n of the slots come free.
func (p *pace) turns(n, slots int) time.Duration {
	return time.Duration(float64(p.hold) * float64(n) / float64(slots))
}

// wait is the time until a waiter with others ahead of it gets a slot.
func (p *pace) wait(ahead, slots int, now time.Duration) time.Duration {
	return p.turns(ahead, slots) + max(p.turns(1, slots)-(now-p.lastStart), 0)
}
