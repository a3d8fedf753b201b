package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/engine"
)

// ErrUnknownRule is for the name of a rule that is not in force. It comes wrapped in [ErrBadRequest].
var ErrUnknownRule = errors.New("no such rule")

// locate returns a status for a key that an operator typed, in the form that requests give it.
func (s *ruleset) locate(rule, key string) (Status, error) {
	r := s.byName[rule]
	if r == nil {
		return Status{}, badRequest(fmt.Errorf("%w: %.64q", ErrUnknownRule, rule))
	}
	if r.Mounted {
		return r.locatePicked(key)
	}
	key, first, ok := attr.NormalKey(key, r.spec.Key, s.IPv6Prefix)
	switch {
	case !ok && r.Key == nil:
		return Status{}, badRequest(fmt.Errorf("rule %q has no key; leave it empty", rule))
	case !ok || len(key) > MaxKeyBytes:
		return Status{}, badRequest(fmt.Errorf("a key of rule %q has the form %s", rule, strings.Join(r.Key, "|")))
	}
	return Status{Rule: r, Shadow: r.Shadow, key: key, shard: key[:first], mode: Peek}, nil
}

func (r *Rule) locatePicked(key string) (Status, error) {
	switch {
	case r.quotas.base == nil:
		return Status{}, badRequest(fmt.Errorf("the limits of %q come with each request, so it has no keys of its own", r.Name))
	case len(key) > MaxKeyBytes:
		return Status{}, badRequest(fmt.Errorf("%w: the key is over %d bytes", ErrTooLarge, MaxKeyBytes))
	}
	if err := r.spec.Picked.CheckKey(key); err != nil {
		return Status{}, badRequest(err)
	}
	return Status{Rule: r, Shadow: r.Shadow, key: key, shard: key, mode: Peek}, nil
}

// KeyState is one key's standing under one rule.
type KeyState struct {
	// Key is the key as requests give it.
	Key string
	// Limits says what the key's next request would be told. A key alone does not tell its plan, so
	// unless an override does, the status for no plan is followed by one for each plan.
	Limits []Status
	// Ban and Override are nil if none is in force.
	Ban      *Ban
	Override *Override
}

// Inspect shows a key, written as [Status.Key] gives it. It charges nothing and takes no slot.
func (p *Policy) Inspect(ctx context.Context, rule, key string) (KeyState, error) {
	d := &Decision{lacksDates: true}
	d.reset(p)
	d.asked = p.now()
	s, err := d.set.locate(rule, key)
	if err != nil {
		return KeyState{}, err
	}
	state, plans := KeyState{Key: s.key}, append([]string{""}, slices.Sorted(maps.Keys(s.Rule.Plans))...)
	ban, override := p.recordsFor(s.Rule, s.key, s.shard)
	if attr.IsFallback(s.key) {
		if onAddress, _ := p.general.Find(s.key[len(attr.Anonymous):]); onAddress.InForce(p.now) {
			s.ban(onAddress, p.now())
			s.AddressBanned, ban = true, cmp.Or(ban, onAddress)
		}
	}
	if ban != nil {
		state.Ban = new(d.set.banOf(ban))
	}
	if override != nil {
		if state.Override = new(d.set.overrideOf(override)); s.Rule.overridden(override) != nil {
			plans = plans[:1]
		}
	}
	for _, plan := range plans {
		s.Plan, s.Cost = plan, max(s.Rule.Cost, 1)
		d.Limits = append(d.Limits[:0], s)
		if err := d.enforce(ctx, book); err != nil {
			return KeyState{}, err
		}
		state.Limits = append(state.Limits, d.Limits[0])
	}
	reason, retryAfter := s.Rule.inspect(ctx, s.key)
	for i := range state.Limits {
		if limit := &state.Limits[i]; !limit.Refused() {
			limit.Reason, limit.RetryAfter = reason, retryAfter
		}
	}
	return state, nil
}

// Reset forgets what a key has used under a rule, on any plan, and its refusals towards a ban.
func (p *Policy) Reset(ctx context.Context, rule, key string) error {
	s, err := p.current.Load().locate(rule, key)
	if err != nil {
		return err
	}
	r := s.Rule
	all := append(slices.Collect(maps.Values(r.quotas.plans)), r.quotas.base)
	if _, override := p.recordsFor(r, s.key, s.shard); override != nil {
		all = append(all, r.overridden(override))
	}
	meters := map[string]*engine.Meter{"strikes": r.strikes}
	for _, q := range all {
		if q != nil && q.meter != nil {
			meters[q.meter.Limit.Shape] = q.meter
		}
	}
	b := engine.NewBatch()
	defer b.Release()
	for _, m := range meters {
		if m != nil {
			c := b.Add(m, s.key, 0)
			c.Verb, c.Shard = algo.Reset, s.shard
		}
	}
	if err := b.Do(ctx); err != nil {
		return err
	}
	return storeFailed(b.StoreErr())
}
