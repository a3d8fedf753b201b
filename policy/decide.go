package policy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/algo"
	"github.com/tidegate/tidegate/internal/attr"
)

// Decide fills d with the answer to a request. Where a rule has a queue it waits for the request's
// turn, but never past ctx's deadline. If the request is allowed, call [Decision.Done] when its
// response ends.
//
// A refusal is not an error, and nor is a failed store. An error is ctx's or an [ErrBadRequest];
// then nothing was charged, and d is not to be read.
func (p *Policy) Decide(ctx context.Context, req *Request, d *Decision) error {
	return p.decide(ctx, d, sleep, req)
}

// Book is [Policy.Decide] for a caller that does the waiting itself. It books the request's turn
// and returns at once, with the wait in d.Delay. A concurrency limit with no free slot refuses.
func (p *Policy) Book(ctx context.Context, req *Request, d *Decision) error {
	return p.decide(ctx, d, book, req)
}

// DecideAll is [Policy.Decide] for several views of one request, all or none, as Envoy's
// descriptors are. A rule and key that more than one of them meet is charged once, at the highest
// of their costs. A view that lacks a rule's key is left out of that rule if another has the key.
func (p *Policy) DecideAll(ctx context.Context, reqs []Request, d *Decision) error {
	views := make([]*Request, 0, 8)
	for i := range reqs {
		views = append(views, &reqs[i])
	}
	return p.decide(ctx, d, sleep, views...)
}

// waiting says who waits for a booked turn.
type waiting bool

const (
	sleep waiting = true
	book  waiting = false
)

func (p *Policy) decide(ctx context.Context, d *Decision, w waiting, reqs ...*Request) error {
	d.reset(p)
	var began time.Duration
	if p.observer != nil {
		began = time.Since(epoch)
	}
	observed := false
	for i, req := range reqs {
		if err := d.gather(req, i); err != nil {
			return err
		}
		if len(d.Limits) > MaxLimits {
			return badRequest(fmt.Errorf("%w: more than %d rules apply", ErrTooLarge, MaxLimits))
		}
		observed = observed || req.Mode != Peek
	}
	if len(reqs) > 1 {
		d.dropKeyless()
	}
	if d.Outcome == Denied {
		d.Limits = d.Limits[:0]
	} else if err := d.enforce(ctx, w); err != nil {
		return err
	}
	if p.observer != nil && observed {
		if d.Elapsed = time.Since(epoch) - began; w == sleep {
			d.Elapsed = max(d.Elapsed-d.Delay, 0)
		}
		p.observer(d)
	}
	return nil
}

// epoch lets time.Since stand in for time.Now, which costs twice as much.
var epoch = time.Now()

// dropKeyless drops each status that lacks its rule's key if another request has that key.
func (d *Decision) dropKeyless() {
	for i := len(d.Limits) - 1; i >= 0; i-- {
		s := &d.Limits[i]
		if attr.IsFallback(s.key) && slices.ContainsFunc(d.Limits, func(other Status) bool {
			return other.Rule == s.Rule && !attr.IsFallback(other.key)
		}) {
			d.Limits = slices.Delete(d.Limits, i, i+1)
		}
	}
}

// enforce takes the matched rules through bans, rate limits and guards, each only if the one
// before lets the request by. Rate limits come before guards so that a client far over its quota
// never takes a place in a queue.
func (d *Decision) enforce(ctx context.Context, w waiting) error {
	banned, err := d.resolve()
	if err != nil {
		return err
	}
	if banned && !d.records() {
		d.Limits = slices.DeleteFunc(d.Limits, func(s Status) bool { return !s.Refused() })
		d.conclude()
		return nil
	}
	if err := d.charge(ctx, w, banned); err != nil {
		return err
	}
	d.strike(ctx)
	if d.conclude(); !d.Allowed() {
		return nil
	}
	return d.guard(ctx, w)
}

// resolve gives each status its quota, and reports whether a ban refuses the request.
func (d *Decision) resolve() (banned bool, err error) {
	for i := range d.Limits {
		s := &d.Limits[i]
		if err := d.policy.resolve(s); err != nil {
			return false, err
		}
		banned = banned || s.Refused() && !s.Shadow
	}
	return banned, nil
}

// records reports whether any cost is to be moved even if the request is refused.
func (d *Decision) records() bool {
	return slices.ContainsFunc(d.Limits, func(s Status) bool { return s.mode == Record || s.mode == Refund })
}

// charge asks the rate limits, and copies their answers to the statuses.
func (d *Decision) charge(ctx context.Context, w waiting, refused bool) (err error) {
	if patient := d.addCharges(w, refused); patient && w == sleep {
		err = d.wait(ctx)
	} else if err = d.batch.Do(ctx); patient && d.batch.Allowed() {
		d.Delay = d.batch.Delay()
	}
	for i := range d.Limits {
		if s := &d.Limits[i]; s.charge != nil {
			s.read()
		}
	}
	return err
}

// addCharges fills the batch, and reports whether any of its rules lets requests wait.
func (d *Decision) addCharges(w waiting, refused bool) (patient bool) {
	d.batch.Charges = d.batch.Charges[:0]
	for i := range d.Limits {
		s := &d.Limits[i]
		if s.meter == nil || s.Refused() && s.mode != Record {
			continue
		}
		if twin := d.twin(i); twin != nil && twin.charge != nil {
			s.join(twin)
			continue
		}
		c := d.batch.Add(s.meter, s.key, s.Cost)
		s.charge, c.Shard, c.Advisory = c, s.shard, s.Shadow
		c.Always = s.mode == Record || s.mode == Refund
		c.DryRun = s.mode == Peek || refused && !c.Always
		switch {
		case s.mode == Refund:
			c.Verb = algo.Refund
		case s.mode == Record || s.Rule.MaxWait == 0:
		case s.Rule.line != nil && w == sleep && s.mode == Charge:
			patient = true // but only once it has reached the head of the line
		default:
			patient, c.Patience = patient || s.mode == Charge, s.patience
		}
	}
	return patient
}

// twin returns an earlier status, of another request, that stands for the same charge as the ith.
func (d *Decision) twin(i int) *Status {
	if s := &d.Limits[i]; s.Request > 0 {
		for j := range d.Limits[:i] {
			if t := &d.Limits[j]; t.Rule == s.Rule && t.key == s.key && (t.mode == Refund) == (s.mode == Refund) {
				return t
			}
		}
	}
	return nil
}

// join makes s share the charge of its twin. A real charge takes the place of a peek.
func (s *Status) join(twin *Status) {
	c := twin.charge
	if s.charge = c; s.mode == Peek {
		return
	}
	if twin.mode == Peek {
		twin.mode, c.DryRun, c.Cost = s.mode, false, 0
	}
	c.Cost, c.Always = max(c.Cost, s.Cost), c.Always || s.mode == Record
}

// read copies the answer of the status's charge.
func (s *Status) read() {
	c := s.charge
	s.Limit, s.Window, s.Degraded = c.Meter.Limit.Count, c.Limit.Per, c.Degraded()
	s.Remaining, s.ResetAfter = c.Remaining, c.ResetAfter
	switch {
	case s.Refused() || !c.Refused():
	case c.Unavailable():
		s.Reason, s.RetryAfter = StoreFailed, c.RetryAfter
	default:
		s.Reason, s.RetryAfter = OverLimit, c.RetryAfter
	}
}
