package policy

import (
	"context"

	"github.com/tidegate/tidegate/internal/limit/convoy"
	"github.com/tidegate/tidegate/internal/limit/engine"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// Checks is a list of unrelated requests, for [Policy.DecideEach].
type Checks interface {
	Len() int
	// Open returns the ith request, or nil to leave it out, and the decision to fill. The context
	// that it returns is ctx or is derived from it. Checks are opened in order, one at a time.
	Open(ctx context.Context, i int) (context.Context, *Request, *Decision)
	// Close is given what [Policy.Decide] would have returned for a request that Open returned.
	// It may be called on any goroutine, while other checks are being opened or closed.
	Close(i int, err error)
}

// DecideEach is [Policy.Decide] for each of several requests, in order. Their charges share a round
// trip to the store, and a request that waits in a queue holds up no other.
//
// A request that needs further round trips, as one whose keys are in several Cluster slots does, has
// the next wait for them. With anyOrder, such requests run side by side, as those of separate callers do.
// If Close keeps concurrency slots, a request that finds them taken by earlier ones gives its charges
// back only after those of the same round trip were made.
func (p *Policy) DecideEach(ctx context.Context, checks Checks, anyOrder bool) {
	s := series{policy: p, checks: checks, anyOrder: anyOrder, all: make([]begun, checks.Len())}
	prepare := func(i int) context.Context {
		if i == s.next {
			s.beginSome(ctx)
		}
		return s.all[i].ctx
	}
	(&convoy.Convoy{Prepare: prepare, Decide: s.finish, AnyOrder: anyOrder}).Run(len(s.all))
}

// series is the state of one [Policy.DecideEach].
type series struct {
	policy   *Policy
	checks   Checks
	anyOrder bool
	all      []begun
	next     int // the first that has not begun
	pipeline engine.Pipeline
	atRisk   map[ruleKey]attempt // the latest in this round trip, for the keys that a refusal could ban
}

type ruleKey struct {
	rule *Rule
	key  string
}

// attempt is what a check asks of one rule.
type attempt struct {
	mode Mode
	plan string
	cost int64
}

type begun struct {
	ctx      context.Context
	decision *Decision // nil if there is nothing to finish
}

// beginSome begins the next check and as many more as can share its round trip, and makes the trip.
func (s *series) beginSome(ctx context.Context) {
	defer s.pipeline.Send(ctx) // even after a panic, since the checks that have begun will be finished
	clear(s.atRisk)
	for more := true; more && s.next < len(s.all); s.next++ {
		oneStep := s.begin(ctx, s.next)
		more = s.pipeline.Len() > 0 && (oneStep || s.anyOrder)
	}
}

// begin reports whether the check's charges need nothing of a store but the pipeline's round trip.
func (s *series) begin(ctx context.Context, i int) (oneStep bool) {
	ctx, req, d := s.checks.Open(ctx, i)
	if s.all[i].ctx = ctx; req == nil {
		return true
	}
	if err := s.policy.prepare(ctx, d, req); err != nil {
		s.checks.Close(i, err)
		return true
	}
	s.all[i].decision = d
	switch {
	case d.Outcome == Denied || !store.IsShared(s.policy.store):
		return true
	case s.anyOrder:
		return d.chargeAhead(ctx, &s.pipeline)
	case d.set.hasBans && s.mayOutrunBan(d):
		return false
	}
	return d.chargeAhead(ctx, &s.pipeline) && !d.mayGiveBack(ctx)
}

// mayOutrunBan reports whether a check could pass a limit that refuses an earlier one of the same round
// trip, and bans its key for that. One that asks for as much or more is refused too, so it need not wait.
func (s *series) mayOutrunBan(d *Decision) bool {
	if s.atRisk == nil {
		s.atRisk = map[ruleKey]attempt{}
	}
	for i := range d.Limits {
		l := &d.Limits[i]
		if l.Rule.spec.Ban == nil || l.Shadow {
			continue
		}
		id := ruleKey{l.Rule, l.Key()}
		if last, met := s.atRisk[id]; met && (l.Cost < last.cost || l.Plan != last.plan || l.mode != last.mode || l.Rule.MaxWait > 0) {
			return true
		}
		s.atRisk[id] = attempt{l.mode, l.Plan, l.Cost}
	}
	return false
}

// mayGiveBack reports whether a guard looks like refusing the request once it is charged. Only the
// store knows that of a fleet's slots.
func (d *Decision) mayGiveBack(ctx context.Context) bool {
	return d.set.needsDone && d.anyStatus(func(s *Status) bool {
		if s.Shadow || s.mode != Charge {
			return false
		}
		if s.Rule.fleet != nil {
			return true
		}
		reason, _ := s.Rule.inspect(ctx, s.key)
		return reason != 0
	})
}

func (s *series) finish(ctx context.Context, i int) {
	if d := s.all[i].decision; d != nil {
		s.checks.Close(i, d.finish(ctx, sleep))
	}
}

// chargeAhead gives the pipeline the charges that [Decision.enforce] would begin with, if they are known by now.
func (d *Decision) chargeAhead(ctx context.Context, pipeline *engine.Pipeline) (oneStep bool) {
	if d.set.hasMonths && !d.knowsMonths() {
		return false
	}
	if d.resolved = d.findQuotas(ctx) == nil; !d.resolved {
		return true // enforce will meet the same error
	}
	if d.banned {
		if !d.refusesOnlyAsStranger() {
			return !d.chargesEvenIfRefused()
		}
		d.keepStrangersLimits()
	}
	shared := false
	for i := range d.Limits {
		s := &d.Limits[i]
		if s.isAtRoom() {
			return false
		}
		shared = shared || s.meter != nil && s.meter.Store != nil
	}
	if !shared {
		return true
	}
	d.patient = d.addCharges(false)
	return pipeline.Add(ctx, &d.batch, d.patient) && d.refit == nil
}
