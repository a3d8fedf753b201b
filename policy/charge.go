package policy

import (
	"context"

	"github.com/tidegate/tidegate/internal/limit/algo"
)

// charge asks the rate limits, and copies their answers to the statuses.
func (d *Decision) charge(ctx context.Context, w waiting, refused bool) (err error) {
	if len(d.Limits) == 1 && !d.estimated && d.Limits[0].takeAlone(ctx) {
		return nil
	}
	if !d.batch.Begun() {
		d.patient = d.addCharges(refused)
	}
	switch {
	case !d.patient:
		err = d.batch.Do(ctx)
	case w == sleep:
		err = d.wait(ctx)
	default:
		err = d.book(ctx)
	}
	for i := range d.Limits {
		if s := &d.Limits[i]; s.charge != nil {
			if s.read(); d.refit != nil {
				s.readRoom()
			}
		}
	}
	return err
}

// takeAlone is a short cut for a plain charge in process that will never be given back. It reports
// false, having charged nothing, for any other, and for one that may have to wait.
func (s *Status) takeAlone(ctx context.Context) bool {
	if s.meter == nil || s.mode != Charge || s.Refused() || s.Rule.NeedsDone || !s.meter.CanTake(s.Cost) {
		return false
	}
	if s.patience > 0 && ctx.Err() != nil {
		return false
	}
	v := s.meter.Take(s.key, s.Cost)
	if s.patience > 0 && v.Refused() {
		return false
	}
	s.setRemaining(v.Remaining)
	if s.ResetAfter = v.ResetAfter; v.Refused() {
		s.Reason, s.RetryAfter = OverLimit, v.RetryAfter
	}
	return true
}

// addCharges fills the batch, and reports whether any of its rules lets requests wait.
func (d *Decision) addCharges(refused bool) (patient bool) {
	d.batch.Charges = d.batch.Charges[:0]
	for i := range d.Limits {
		s := &d.Limits[i]
		if s.meter == nil || s.Refused() && s.mode != Record {
			continue
		}
		if s.Repeat {
			s.charge = d.firstLike(s).charge
			continue
		}
		c := d.batch.Add(s.meter, s.key, s.Cost)
		s.charge, c.Shard, c.Advisory = c, s.shard, s.countsApart() || s.alternative
		c.Always = s.isReport()
		c.DryRun = s.mode == Peek || refused && !c.Always
		switch {
		case s.mode == Refund:
			c.Verb = algo.Refund
		case s.mode == Record || s.Rule.MaxWait == 0:
		case s.Rule.line != nil && s.mode == Charge:
			patient = true // but only once it has reached the head of the line
		default:
			patient, c.Patience = patient || s.mode == Charge, s.patience
		}
	}
	if d.refit != nil {
		d.addHolds()
	}
	return patient
}

// undoCharges gives back what the rate limits took, for a request that will not go ahead after all.
func (d *Decision) undoCharges(ctx context.Context) {
	d.batch.Undo(ctx)
	for i := range d.Limits {
		if s := &d.Limits[i]; s.charge != nil {
			s.setRemaining(s.charge.Remaining)
		}
	}
}

// read copies the answer of the status's charge.
func (s *Status) read() {
	c := s.charge
	s.ResetAfter, s.Degraded = c.ResetAfter, c.Degraded()
	s.setRemaining(c.Remaining)
	switch {
	case s.Refused() || !c.Refused():
	case c.Unavailable():
		s.Reason, s.RetryAfter = StoreFailed, c.RetryAfter
	default:
		s.Reason, s.RetryAfter = OverLimit, c.RetryAfter
	}
}

// setRemaining takes what the status's meter has left, which includes the overage.
func (s *Status) setRemaining(left int64) {
	s.Remaining, s.Overage = max(left-s.allowance, 0), max(s.allowance-left, 0)
	if s.Degraded { // what is left is only this node's share
		s.Overage = 0
	}
}
