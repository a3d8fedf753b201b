package policy

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/rules"
)

var (
	errTooManyLimits   = badRequest(fmt.Errorf("%w: more than %d rules apply", ErrTooLarge, MaxLimits))
	errTooManyReadings = badRequest(fmt.Errorf("%w: repeated attributes have more than %d values, or combinations of values", ErrTooLarge, attr.MaxReadings))
)

// Match fills d.Limits with the rules that a request meets, and their keys, and decides nothing.
// The outcome is Denied for a request on the deny list, and otherwise Allowed.
func (p *Policy) Match(req *Request, d *Decision) error {
	d.reset(p)
	return d.gather(context.Background(), []*Request{req}, 0)
}

// gather adds a status for each rule and key that the nth view of a request meets.
//
// Servers disagree on what some requests mean: those that repeat an attribute, or have dot segments
// in their path. Such a request meets the rules and keys of every reading, at the lowest of their priorities.
func (d *Decision) gather(ctx context.Context, views []*Request, n int) error {
	req := views[n]
	if err := d.read(ctx, req); err != nil {
		return err
	}
	d.outlasts, d.estimated = req.OutlastsContext, d.estimated || req.Estimated
	if req.Estimated && req.Mode == Charge {
		d.refit = req.Refit
	}
	if req.Picks != nil {
		return d.gatherPicks(req)
	}
	start, priority := len(d.Limits), math.MaxInt
	for reading := 0; reading == 0 || d.values.NextReading(); reading++ {
		if reading == attr.MaxReadings {
			return errTooManyReadings
		}
		var path string
		var others []string
		if d.set.readsPath {
			path, others = d.values.Paths()
		}
		for {
			from := len(d.Limits)
			plan, rank := d.meet(path)
			priority = min(priority, rank)
			if err := d.fillIn(from, views, n, plan); err != nil {
				return err
			}
			if from > start {
				if err := d.mergeReadings(start); err != nil {
					return err
				}
			}
			if len(others) == 0 {
				break
			}
			path, others = others[0], others[1:]
		}
	}
	if priority != 0 {
		d.priority = priority
	}
	return d.sourceErr()
}

// meet applies the matches that hold for one reading of the request, and returns the plan and the
// priority among them.
func (d *Decision) meet(path string) (plan string, priority int) {
	excepted := -1
	for _, id := range d.set.index.Find(&d.search, &d.values, path) {
		t := &d.set.targets[id]
		if t.kind == meetsRule && t.n == excepted || t.whole != nil && !d.confirms(t, path) {
			continue
		}
		switch t.kind {
		case onDenyList:
			d.Outcome = Denied
			return "", 0
		case onAllowList:
			return "", 0
		case onPlan:
			plan = d.set.Plans[t.n].Plan
		case hasPriority:
			priority = d.set.Priorities[t.n].Rank
		case exceptedFromRule:
			excepted = t.n
		case meetsRule:
			d.Limits = append(d.Limits, Status{}) // which is quicker than copying one in
			d.Limits[len(d.Limits)-1].Rule = d.set.rules[t.n]
		}
	}
	return plan, priority
}

// fillIn gives the statuses of one reading, which begin at from, their costs, plans and keys.
func (d *Decision) fillIn(from int, views []*Request, n int, plan string) error {
	req := views[n]
	if len(req.Costs) > 0 {
		if err := d.set.checkCostNames(d.Limits[from:], views); err != nil {
			return err
		}
	}
	if req.CostsOnly || req.Only != nil {
		d.Limits = d.Limits[:from+len(slices.DeleteFunc(d.Limits[from:], func(s Status) bool { return req.leavesOut(s.Rule) }))]
	}
	for i := from; i < len(d.Limits); i++ {
		s := &d.Limits[i]
		s.Request, s.mode, s.Shadow, s.Cost = n, req.Mode, s.Rule.Shadow, s.Rule.costOf(req)
		earlier := d.values.Err()
		if s.Rule.Plans != nil {
			s.Plan = cmp.Or(d.values.Get(rules.Plan), plan)
		}
		if s.Rule.spec.Queue.Fair != nil {
			d.noteShare(s.Rule, plan)
		}
		if i > from && s.Rule.hasKeyOf(d.Limits[i-1].Rule) {
			s.key, s.shard = d.Limits[i-1].key, d.Limits[i-1].shard
		} else if s.Rule.key != nil {
			key, first := d.key(s.Rule.key)
			if s.key, s.shard = key, key[:first]; len(key) > MaxKeyBytes {
				return badRequest(fmt.Errorf("%w: the key of rule %q is over %d bytes", ErrTooLarge, s.Rule.Name, MaxKeyBytes))
			}
		}
		if s.Rule.spec.Renews != nil {
			d.readRenewal(s)
		}
		if len(s.Rule.required) > 0 {
			d.identify(s, req)
		}
		if s.Shadow {
			d.values.Forgive(earlier)
		}
	}
	if d.policy.general.HasBans() {
		d.banAddress(d.Limits[from:])
	}
	return nil
}

// hasKeyOf reports whether the key that an earlier rule has formed serves this one too. That of a rule
// in shadow does not, since it may come of a failure that was forgiven.
func (r *Rule) hasKeyOf(earlier *Rule) bool {
	return len(r.key) > 0 && len(earlier.key) > 0 && &r.key[0] == &earlier.key[0] && !earlier.Shadow
}

// mergeReadings leaves one status for each rule and key among those from start on. They are put
// in one order, so that two requests with the same keys never each hold a slot that the other waits for.
func (d *Decision) mergeReadings(start int) error {
	met := d.Limits[start:]
	slices.SortFunc(met, func(a, b Status) int { return cmp.Or(a.Rule.position-b.Rule.position, strings.Compare(a.key, b.key)) })
	kept := met[:1]
	for i := 1; i < len(met); i++ {
		s, last := &met[i], &kept[len(kept)-1]
		switch {
		case s.Rule == last.Rule && s.key == last.key:
			last.merge(s)
		case len(kept) >= MaxValues && kept[len(kept)-MaxValues].Rule == s.Rule:
			if !s.Shadow {
				return badRequest(fmt.Errorf("%w: rule %q counts by %s, and the request has more than %d values for that",
					ErrTooLarge, s.Rule.Name, strings.Join(s.Rule.Key, " and "), MaxValues))
			}
		default:
			kept = append(kept, *s)
		}
	}
	if d.Limits = d.Limits[:start+len(kept)]; len(kept) > MaxLimits {
		return errTooManyLimits
	}
	return nil
}

// merge takes what is worse for the client from another status of the same rule and key.
func (s *Status) merge(other *Status) {
	s.renewsOn = cmp.Or(s.renewsOn, other.renewsOn)
	if s.Plan != other.Plan && s.Rule.rateOn(other.Plan) < s.Rule.rateOn(s.Plan) {
		s.Plan = other.Plan
	}
	if other.RetryAfter > s.RetryAfter || !s.Refused() { // a ban on its address, or a required attribute
		s.Reason, s.RetryAfter, s.ResetAfter = other.Reason, other.RetryAfter, other.ResetAfter
	}
}

// rateOn returns how much the rule lets through in a second on a plan.
func (r *Rule) rateOn(plan string) float64 {
	limit, named := r.Plans[rules.PlanName(plan)]
	if !named {
		limit = r.Limit
	}
	if limit.Per == 0 {
		return math.Inf(1)
	}
	return float64(limit.Count) / limit.Per.Seconds()
}

// route returns the request's class for an adaptive limit. Its bytes last as long as a key's.
func (d *Decision) route() string {
	start := len(d.keys)
	d.keys = d.values.AppendRoute(d.keys)
	return d.textFrom(start)
}

// key returns the request's key for some attributes, and the length of its first part. Its bytes
// change when the decision is filled again, so whatever keeps a key copies it.
func (d *Decision) key(names []attr.Name) (key string, first int) {
	start := len(d.keys)
	d.keys, first = d.values.AppendKey(d.keys, names, d.set.IPv6Prefix)
	return d.textFrom(start), first
}

func (d *Decision) textFrom(start int) string {
	return unsafe.String(unsafe.SliceData(d.keys), len(d.keys))[start:]
}
