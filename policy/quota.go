package policy

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/internal/decide/records"
	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/engine"
	"github.com/tidegate/tidegate/internal/limit/memory"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// A quota is one of a rule's limits: its own, a plan's or an override's. Those of one rule with
// one shape share their counts, and long ones of different shapes are charged together, so a tenant
// that changes plan keeps what it has used.
type quota struct {
	rule      *Rule
	meter     *engine.Meter   // nil if unlimited
	formers   []engine.Former // what the meter follows
	plan      string
	patience  time.Duration                  // how far ahead a turn may be booked
	scaled    []atomic.Pointer[engine.Meter] // by step, each made when first needed
	anchored  []atomic.Pointer[quota]        // by the day on which its months begin, each made when first met
	shortened *sync.Map                      // for short months, by their part and whole in days
	overage   int64                          // how much the meter admits past the limit as stated
}

type quotas struct {
	base  *quota // nil if the rule has no rate limit
	own   quota  // what base points to, kept here to save a cache miss
	plans map[string]*quota

	mu     sync.Mutex
	custom map[customLimit]*quota // those of overrides, each made when first met
}

type customLimit struct {
	limit string
	burst int64
	// These are as in the override's record, if its usage has to be carried over.
	since    time.Time
	replaced string
}

// maxCustom bounds the cache of overrides' limits. Forgetting them costs only time.
const maxCustom = 10_000

type record = records.Entry[quota]

func (p *Policy) equipQuotas(r, old *Rule) error {
	if r.spec.Limit == nil || r.Paced {
		return nil
	}
	var previous *engine.Meter
	mayCarry := len(r.lineage.Shapes) > 0 || !r.records.Empty() // an override may have a long limit
	if old.quotas.base != nil && (mayCarry || sharesShape(r.spec, old.spec)) {
		previous = old.quotas.base.meter
	}
	store, err := p.storeFor(r)
	if err != nil {
		return err
	}
	widened, err := r.spec.Widened(r.spec.Limit)
	if err != nil {
		return err
	}
	meter, err := p.meterFor(widened, engine.Options{Name: r.storedAs, Alias: r.alias, Store: store, OnStoreError: r.spec.OnStoreError}, previous)
	if err != nil {
		return err
	}
	own, err := r.newQuota(meter, r.spec.Limit.Count, "", r.lineage.Shapes.Formers(r.spec.Limit, time.Time{}))
	if err != nil {
		return err
	}
	r.quotas.own = *own
	r.quotas.base, r.quotas.plans = &r.quotas.own, map[string]*quota{}
	for plan, limit := range r.spec.Plans {
		if r.quotas.plans[plan], err = r.quotaFor(limit, plan, customLimit{}); err != nil {
			return fmt.Errorf("plan %q: %w", plan, err)
		}
	}
	return nil
}

// sharesShape reports whether any limit of a can take over the counts of any limit of b.
func sharesShape(a, b *rules.Rule) bool {
	shapes := map[string]bool{b.Limit.Shape: true}
	for _, limit := range b.Plans {
		if limit != nil {
			shapes[limit.Shape] = true
		}
	}
	for _, limit := range a.Plans {
		if limit != nil && shapes[limit.Shape] {
			return true
		}
	}
	return shapes[a.Limit.Shape]
}

// meterFor returns a meter that carries on from previous, if there is one.
func (p *Policy) meterFor(limit *algo.Limit, o engine.Options, previous *engine.Meter) (*engine.Meter, error) {
	o.MaxKeys, o.Clock, o.Log = p.maxKeys, p.clock, p.log
	switch {
	case previous == nil:
		return engine.NewMeter(limit, o)
	case store.IsShared(o.Store) && (previous.Store != o.Store || previous.OnStoreError != o.OnStoreError || previous.Alias != o.Alias):
		return previous.WithOptions(limit, o)
	}
	return previous.With(limit)
}

// quotaFor returns a further quota of the rule. A nil limit is no limit.
func (r *Rule) quotaFor(limit *algo.Limit, plan string, c customLimit) (*quota, error) {
	if limit == nil {
		return &quota{rule: r, plan: plan}, nil
	}
	widened, err := r.spec.Widened(limit)
	if err != nil {
		return nil, err
	}
	meter, err := r.quotas.base.meter.With(widened)
	if err != nil {
		return nil, err
	}
	return r.newQuota(meter, limit.Count, plan, r.lineage.formers(limit, c))
}

func (r *Rule) newQuota(meter *engine.Meter, stated int64, plan string, formers []engine.Former) (*quota, error) {
	q := &quota{rule: r, meter: meter, formers: formers, plan: plan, patience: r.MaxWait, overage: meter.Limit.Count - stated}
	if r.months != nil {
		q.anchored, q.shortened = make([]atomic.Pointer[quota], 32), new(sync.Map)
	}
	if r.spec.WarmUp != 0 || r.spec.AdaptiveRate != nil {
		q.scaled = make([]atomic.Pointer[engine.Meter], steps)
	}
	if l, size := meter.Limit, r.spec.Queue.Size; size > 0 && l.Count > 0 && l.Algorithm.IsBucket() {
		// A bucket serves its queue evenly, so a bound on the wait is one on the length, fleet-wide.
		drain := float64(size) * float64(cmp.Or(r.Cost, 1)) * float64(l.Per) / float64(l.Count)
		q.patience = time.Duration(min(float64(r.MaxWait), drain+1))
	}
	return q, meter.Follow(formers)
}

// customQuota returns the rule's quota for an override's limit.
func (r *Rule) customQuota(c customLimit) (*quota, error) {
	r.quotas.mu.Lock()
	defer r.quotas.mu.Unlock()
	if q := r.quotas.custom[c]; q != nil {
		return q, nil
	}
	limit, err := r.spec.ParseLimit(c.limit, c.burst)
	if err != nil {
		return nil, err
	}
	q, err := r.quotaFor(limit, "", c)
	if err != nil {
		return nil, err
	}
	if r.quotas.custom == nil || len(r.quotas.custom) >= maxCustom {
		r.quotas.custom = map[customLimit]*quota{}
	}
	r.quotas.custom[c] = q
	return q, nil
}

// noteCarry records in a new override where its key's usage is to come from. last may be nil.
func (r *Rule) noteCarry(o *records.Record, last *record, now time.Time) {
	limit, _ := r.spec.ParseLimit(o.Limit, o.Burst)
	if limit == nil || !memory.IsLong(limit) || r.lineage.Shapes.Has(limit.Shape) {
		return
	}
	o.Since = now.UTC()
	if last == nil {
		return
	}
	switch q := r.overridden(last); {
	case q == nil || q.meter == nil:
	case q.meter.Limit.Shape == limit.Shape:
		o.Since, o.Replaced = last.Since, last.Replaced
	default:
		o.Replaced = q.meter.Limit.Shape
	}
}

// overridden returns the quota that an override gives, or nil if the rule has none such.
func (r *Rule) overridden(o *record) *quota {
	if q := o.Derived.Load(); q != nil && q.rule == r {
		return q
	}
	if o.Plan != "" || r.quotas.base == nil {
		return r.quotas.plans[o.Plan]
	}
	q, err := r.customQuota(customLimit{o.Limit, o.Burst, o.Since, o.Replaced})
	if err != nil { // the rule has changed so that the override no longer suits it
		q = r.quotas.base
	}
	o.Derived.Store(q)
	return q
}

// resolve gives a status its quota and, if its key is banned, its refusal.
func (p *Policy) resolve(s *Status) error {
	r := s.Rule
	q := r.quotas.base
	if s.brought != nil {
		q = s.brought
	}
	if s.Plan != "" {
		q = cmp.Or(r.quotas.plans[rules.PlanName(s.Plan)], q)
	}
	if !r.records.Empty() || !p.general.Empty() {
		ban, override := p.recordsFor(r, s.key, s.shard)
		if override != nil {
			given := r.overridden(override)
			q, s.Overridden = cmp.Or(given, q), given != nil
		}
		if ban != nil && s.mode != Refund {
			s.ban(ban, p.now())
		}
	}
	if q == nil {
		if !r.spec.Concurrency.Adaptive {
			s.Limit = int64(cmp.Or(r.Concurrency, r.FleetConcurrency))
		}
		return nil
	}
	if s.Plan = q.plan; q.meter == nil {
		return nil
	}
	if s.renewsOn != 0 {
		q = q.renewingOn(s.renewsOn)
	}
	whole := q.meter
	if s.month.isShort() {
		q = s.prorate(q)
	}
	if s.meter, s.allowance = q.meter, q.overage; r.scale != nil {
		s.meter = q.scaledMeter(s.mode, s.Cost)
	}
	s.patience, s.Limit, s.Window = q.patience, s.meter.Limit.Count-q.overage, s.meter.Limit.Per
	if s.Cost > whole.Limit.Capacity && r.Cost == 0 && !s.Shadow && !r.Mounted && (s.mode == Charge || s.mode == Peek) {
		if err := whole.CheckFit(s.Cost); err != nil {
			return badRequest(fmt.Errorf("rule %q: %w", r.Name, err))
		}
	}
	return nil
}

// recordsFor returns the ban and the override in force for a rule's key. A record for every rule
// also applies to the keys that start with its own, which is how one tenant's are found together.
// The most specific override wins, and the longest ban.
func (p *Policy) recordsFor(r *Rule, key, first string) (ban, override *record) {
	consider := func(b, o *record) {
		if b.InForce(p.now) && (ban == nil || b.Until.After(ban.Until)) {
			ban = b
		}
		if override == nil && o.InForce(p.now) {
			override = o
		}
	}
	consider(r.records.Find(key))
	if !p.general.Empty() {
		if consider(p.general.Find(key)); len(first) < len(key) {
			consider(p.general.Find(first))
		}
	}
	return ban, override
}
