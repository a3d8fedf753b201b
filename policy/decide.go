package policy

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Decide fills d with the answer to a request. Where a rule has a queue it waits for the request's
// turn, but never past ctx's deadline. If the request is allowed, call [Decision.Done] when its
// response ends.
//
// A refusal is not an error, and nor is a failed store. An error is ctx's, an attribute source's
// or an [ErrBadRequest]; then nothing was charged, and d is not to be read.
func (p *Policy) Decide(ctx context.Context, req *Request, d *Decision) error {
	return p.decide(ctx, d, sleep, req)
}

// Book is [Policy.Decide] for a caller that does the waiting itself. It books the request's turn
// and returns at once, with the wait in d.Delay. A concurrency limit with no free slot refuses.
// Turns are booked in order of arrival, whatever their priority or fair share.
func (p *Policy) Book(ctx context.Context, req *Request, d *Decision) error {
	return p.decide(ctx, d, book, req)
}

// waiting says who waits for a booked turn.
type waiting bool

const (
	sleep waiting = true
	book  waiting = false
)

func (p *Policy) decide(ctx context.Context, d *Decision, w waiting, reqs ...*Request) error {
	if err := p.prepare(ctx, d, reqs...); err != nil {
		return err
	}
	return d.finish(ctx, w)
}

// progress is what the first half of a decision leaves for the second.
type progress struct {
	began    time.Duration // since the epoch, if there is an observer
	asked    time.Time     // if usage or months are kept
	observed bool
	resolved bool // its quotas were found ahead of [Decision.enforce]
	banned   bool // as [Decision.resolve] reports
	patient  bool // as [Decision.addCharges] reports
}

// prepare finds the request's rules and keys. It charges nothing.
func (p *Policy) prepare(ctx context.Context, d *Decision, reqs ...*Request) error {
	d.reset(p)
	if p.observer != nil {
		d.began = time.Since(epoch)
	}
	for i, req := range reqs {
		if err := d.gather(ctx, reqs, i); err != nil {
			return err
		}
		if len(d.Limits) > MaxLimits && !d.picked {
			return errTooManyLimits
		}
		if req.SkipQueues && d.anyStatus(func(s *Status) bool { return s.Rule.MaxWait > 0 && !s.Shadow }) {
			return ErrSkipped
		}
		d.observed = d.observed || req.Mode != Peek
	}
	if len(reqs) > 1 {
		d.mergeViews()
	}
	if d.set.keepsUsage || d.set.hasMonths {
		d.asked = p.now()
	}
	return nil
}

// finish decides a prepared request, and tells those who count decisions.
func (d *Decision) finish(ctx context.Context, w waiting) error {
	if d.Outcome == Denied {
		d.Limits = d.Limits[:0]
	} else if err := d.enforce(ctx, w); err != nil {
		return err
	}
	if d.set.requires && !d.Allowed() {
		d.hideIdentity()
	}
	if d.set.hasMonths {
		d.openFirstMonths(ctx)
	}
	if d.set.keepsUsage {
		d.countUsage()
	}
	if p := d.policy; p.observer != nil && d.observed {
		if d.Elapsed = time.Since(epoch) - d.began; w == sleep {
			d.Elapsed = max(d.Elapsed-d.Delay, 0)
		}
		d.observing = ctx
		p.observer(d)
		d.observing = nil
	}
	return nil
}

// epoch lets time.Since stand in for time.Now, which costs twice as much.
var epoch = time.Now()

// enforce takes the matched rules through bans, waiting rooms, rate limits and guards, each only if the one
// before lets the request by. Rate limits come before guards so that a client far over its quota
// never takes a place in a queue.
func (d *Decision) enforce(ctx context.Context, w waiting) error {
	if !d.resolved {
		if err := d.findQuotas(ctx); err != nil {
			return err
		}
	}
	banned := d.banned
	if banned && d.refusesOnlyAsStranger() {
		return d.turnAway(ctx, w)
	}
	if banned && !d.chargesEvenIfRefused() {
		d.Limits = slices.DeleteFunc(d.Limits, func(s Status) bool { return !s.Refused() })
		d.conclude()
		return nil
	}
	if d.set.hasRooms && !banned {
		return d.admitThroughRooms(ctx, w)
	}
	return d.admit(ctx, w, banned)
}

// findQuotas is the step of enforce that comes before any refusal.
func (d *Decision) findQuotas(ctx context.Context) (err error) {
	if d.set.hasMonths {
		d.enterMonths(ctx)
	}
	d.banned, err = d.resolve()
	return err
}

// admit is the steps of enforce that come after bans.
func (d *Decision) admit(ctx context.Context, w waiting, banned bool) error {
	if err := d.charge(ctx, w, banned); err != nil {
		return err
	}
	if d.refit != nil && !banned {
		if err := d.chargeRefitted(ctx, w); err != nil {
			return err
		}
	}
	if d.set.hasMonths {
		d.confirmMonths(ctx)
	}
	if d.picked {
		d.concludePicks(ctx)
	}
	if d.set.hasBans {
		d.strike(ctx)
	}
	if d.conclude(); !d.Allowed() || !d.set.needsDone && !d.estimated {
		return nil
	}
	return d.guard(ctx, w)
}

// resolve gives each status its quota, and reports whether a ban, or a missing attribute, refuses the request.
func (d *Decision) resolve() (banned bool, err error) {
	for i := range d.Limits {
		s := &d.Limits[i]
		if err := d.policy.resolve(s); err != nil && (d.refit == nil || !errors.Is(err, ErrNeverFits)) {
			return false, err
		}
		banned = banned || s.Refused() && !s.Shadow
	}
	return banned, nil
}

// chargesEvenIfRefused reports whether any cost is to be moved even if the request is refused.
func (d *Decision) chargesEvenIfRefused() bool { return d.anyStatus((*Status).isReport) }
