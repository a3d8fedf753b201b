package policy

import (
	"context"
	"time"

	"github.com/tidegate/tidegate/internal/overload/ratequeue"
	"github.com/tidegate/tidegate/overload"
)

// needsLine reports whether booking alone cannot give the rule the queue it asks for. It can for a
// bucket with no priorities or fair shares, whose patience bounds the queue's length too.
func (r *Rule) needsLine(set *ruleset) bool {
	q := r.spec.Queue
	return r.spec.Limit != nil && q.Size > 0 && !r.Shadow && !r.Paced && (set.Priorities != nil || q.Fair != nil || !r.Limit.Algorithm.IsBucket())
}

func (p *Policy) lineConfig(r *Rule) overload.Config {
	q := r.spec.Queue
	head, behind := ratequeue.Split(q.Size, r.Limit.Count, r.Limit.Per)
	return overload.Config{PerKey: head, Queue: queuePerKey(behind, q.Wait), Clock: p.clock}
}

func (s *Status) inLine() bool { return s.Rule.line != nil && s.charge != nil && s.mode == Charge }

func (s *Status) mustQueue() bool { return s.inLine() && s.charge.Blocks() && !s.Repeat }

// wait decides the batch and sleeps until its turn. A rule with a line is asked for a turn now,
// and the request joins the line only if there is none.
func (d *Decision) wait(ctx context.Context) error {
	if err := d.batch.Wait(ctx); err != nil || d.batch.Allowed() {
		d.Delay = d.batch.Delay()
		return err
	}
	if !d.mayQueue(ctx) {
		return nil
	}

	began, outcome := d.policy.now(), overload.Ignored
	defer func() { d.Delay = d.policy.now().Sub(began) }()
	for i := range d.Limits {
		s := &d.Limits[i]
		if !s.mustQueue() {
			continue
		}
		req := d.queueRequest(s)
		req.Cost = max(s.Cost, 1)
		head, err := s.Rule.line.Acquire(ctx, req)
		if err != nil {
			return ctx.Err() // if the line refused, the limit's own refusal stands
		}
		defer func() { head.Release(outcome) }()
	}

	d.addChargesAfter(d.policy.now().Sub(began))
	err := d.batch.Wait(ctx)
	if err == nil && d.batch.Allowed() {
		outcome = overload.Success // from which the line learns its pace
	}
	return err
}

// addChargesAfter fills the batch again, for a request that has spent a while in its lines and may now book a turn.
func (d *Decision) addChargesAfter(waited time.Duration) {
	d.addCharges(false)
	for i := range d.Limits {
		if s := &d.Limits[i]; s.charge != nil && s.mode == Charge {
			if s.charge.Patience = s.patience; s.inLine() {
				s.charge.Patience = max(s.Rule.MaxWait-waited, 0)
			}
		}
	}
}

// mayQueue reports whether the batch was refused only by rules whose lines could serve it in time.
func (d *Decision) mayQueue(ctx context.Context) bool {
	return !d.batch.Allowed() && !d.chargesEvenIfRefused() && !d.anyStatus(func(s *Status) bool {
		return s.charge != nil && s.charge.Blocks() && !s.worthWaiting(ctx)
	})
}

// worthWaiting reports whether a refused charge could get its turn through the rule's line in time.
func (s *Status) worthWaiting(ctx context.Context) bool {
	deadline, hasDeadline := ctx.Deadline()
	wait := s.charge.RetryAfter
	return s.inLine() && !s.charge.Unavailable() && wait <= s.Rule.MaxWait && (!hasDeadline || wait < time.Until(deadline))
}
