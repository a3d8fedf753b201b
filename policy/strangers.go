package policy

import (
	"context"
	"slices"

	"github.com/tidegate/tidegate/internal/decide/attr"
)

// A stranger is a client that lacks a required attribute. It may be guessing keys, so the limits on
// its address count it. No other limit does, or it could use up what customers share.

// identify refuses a request that lacks an attribute which the rule requires. A browser's preflight
// cannot have one, and usage that is reported afterwards is counted all the same.
func (d *Decision) identify(s *Status, req *Request) {
	if s.isReport() || s.Rule.excuses(req) {
		return
	}
	for _, name := range s.Rule.required {
		if d.values.Get(name) == "" {
			s.Reason = Unidentified
		}
	}
}

// isOnAddress reports whether the status limits the requests of the client's address, whoever sends them.
func (s *Status) isOnAddress() bool {
	r := s.Rule
	return len(r.required) == 0 && r.CostName == "" && !r.WaitingRoom && s.key != attr.Anonymous && slices.Contains(r.behindKey, byAddress[0])
}

// refusesOnlyAsStranger reports, of a request that is refused before any charge, that no ban is the cause.
func (d *Decision) refusesOnlyAsStranger() bool {
	return !d.anyStatus(func(s *Status) bool { return s.Reason == KeyBanned && !s.Shadow })
}

// turnAway refuses a stranger, and charges the limits on its address.
func (d *Decision) turnAway(ctx context.Context, w waiting) error {
	d.keepStrangersLimits()
	if err := d.charge(ctx, w, false); err != nil {
		return err
	}
	d.strike(ctx)
	d.Limits = slices.DeleteFunc(d.Limits, func(s Status) bool { return !s.Refused() && !s.isReport() })
	d.conclude()
	return nil
}

func (d *Decision) keepStrangersLimits() {
	d.Limits = slices.DeleteFunc(d.Limits, func(s Status) bool { return !s.Refused() && !s.isReport() && !s.isOnAddress() })
}

// CountTurnedAway is for a request that the front end refuses itself, without a decision. If its
// rules require an attribute, that refusal tells whether its credentials are good, so the limits on
// its address count it. CountTurnedAway reports whether they refuse it, and then d is the answer to give.
func (p *Policy) CountTurnedAway(ctx context.Context, req *Request, d *Decision) bool {
	if p.Match(req, d) != nil || !d.Allowed() || !d.requiresIdentity() {
		return false
	}
	d.Limits = slices.DeleteFunc(d.Limits, func(s Status) bool { return !s.isOnAddress() })
	_, err := d.resolve()
	return err == nil && d.turnAway(ctx, sleep) == nil && !d.Allowed()
}

func (d *Decision) requiresIdentity() bool {
	return d.anyStatus(func(s *Status) bool { return len(s.Rule.required) > 0 && !s.Shadow })
}

// hideIdentity leaves a request that its address's limit has refused with that refusal alone.
// Otherwise the status or the headers would still tell a right guess from a wrong one.
func (d *Decision) hideIdentity() {
	stopsAddress := func(s *Status) bool { return s.Refused() && !s.Shadow && s.isOnAddress() }
	if d.anyStatus(stopsAddress) && d.requiresIdentity() {
		d.Limits = slices.DeleteFunc(d.Limits, func(s Status) bool { return !stopsAddress(&s) && !s.Shadow && !s.isReport() })
		d.Outcome, d.RetryAfter, d.Fallback = Allowed, 0, nil
		d.conclude()
	}
}
