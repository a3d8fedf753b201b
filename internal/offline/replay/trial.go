package replay

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/offline/fleet"
	"github.com/tidegate/tidegate/policy"
)

// trial is one rules file on its way through the traffic.
type trial struct {
	name   string
	spec   *rules.File
	policy *policy.Policy
	world  *fleet.World // the virtual clock
	// compared is the trial of the other rules file, if there are two.
	compared *trial

	journal   *journal
	addresses *table
	rules     []*ruleTrial
	byRule    map[*policy.Rule]*ruleTrial
	arrivals  arrivals
	denied    int64
	longest   time.Duration // delay
	// undecidable counts the requests that a server would answer with a 4xx, for the reason in why.
	undecidable int64
	why         error

	wanted *attributes
	costs  []int // the positions in wanted.others that rules charge by
	spare  []*call
	// matched is for finding the rules that a request meets, apart from deciding it.
	matched *call
}

// ruleTrial is one rule's part in a trial.
type ruleTrial struct {
	*policy.Rule
	spec *rules.Rule
	keys *table
	// slots has its keys again with their durations, if it limits concurrency.
	slots *table
}

func newTrial(source policy.Source, j *journal, wanted *attributes) (t *trial, err error) {
	t = &trial{name: source.Name, spec: source.File, journal: j, wanted: wanted, addresses: j.newTable(nil), byRule: map[*policy.Rule]*ruleTrial{}}
	t.world, t.matched = fleet.NewWorld(time.Unix(0, 0)), t.newCall()
	for i, other := range wanted.others {
		if slices.ContainsFunc(t.spec.Rules, func(r *rules.Rule) bool { return r.CostName == other }) {
			t.costs = append(t.costs, i)
		}
	}
	source.File = requiringNothing(source.File)
	if t.policy, err = policy.New(withoutRooms(source), policy.WithClock(t.world.Now)); err != nil {
		return nil, err
	}
	for i, rule := range t.policy.Rules() {
		r := &ruleTrial{Rule: rule, spec: t.spec.Rules[i]}
		r.keys = j.newTable(rateFinder(t.spec, r.spec))
		if r.Concurrency > 0 || r.FleetConcurrency > 0 {
			r.slots = j.newTable(slotFinder{})
			r.keys.slots = r.slots
		}
		t.rules, t.byRule[rule] = append(t.rules, r), r
	}
	return t, nil
}

// withoutRooms leaves a waiting room's rule as a plain limit, since a log's requests do not come back with its cookies.
func withoutRooms(source policy.Source) policy.Source {
	source.File = new(*source.File)
	source.File.Rules = slices.Clone(source.File.Rules)
	for i, r := range source.File.Rules {
		source.File.Rules[i] = new(*r)
		source.File.Rules[i].WaitingRoom = nil
	}
	return source
}

// limitFor returns the rate limit that applies to a status, if any, and whether it is the rule's own.
func (r *ruleTrial) limitFor(s *policy.Status) (limit *algo.Limit, own bool) {
	if s.Plan != "" {
		if limit, onPlan := r.spec.Plans[rules.PlanName(s.Plan)]; onPlan {
			return limit, false
		}
	}
	return r.spec.Limit, r.spec.Limit != nil
}

// arrive decides calls in their order. It puts others in the place of those that have not ended.
func (t *trial) arrive(calls []*call) {
	for len(calls) > 0 {
		calls = calls[t.decideAsTask(calls):]
	}
}

// decideAsTask lets a request sleep inside Decide, as a server's goroutine would. One that does is
// counted now, and its outcome later. Changing tasks is dear, so one goes on through the requests
// until it sleeps or another is due to wake. It returns how many it has taken.
func (t *trial) decideAsTask(calls []*call) (taken int) {
	var c *call // nil between requests
	var slept bool
	t.world.RunTo(time.Duration(calls[0].time))
	t.world.Go(func(ctx context.Context) {
		for taken < len(calls) && t.world.Advance(time.Duration(calls[taken].time)) {
			c = calls[taken]
			taken++
			began := t.world.Elapsed()
			d := t.completed(c, t.policy.Decide(ctx, &c.asked, &c.decision))
			if slept {
				t.conclude(c, d, 0, t.world.Elapsed()-began)
				t.end(c)
				return
			}
			if t.conclude(c, d, arrived, 0); d.NeedsDone() {
				calls[taken-1] = t.newCall()
				t.end(c)
			}
			c = nil
		}
	})
	if c != nil {
		t.record(c, &c.decision, arrived)
		calls[taken-1], slept = t.newCall(), true
	}
	return taken
}

// finish runs on past the last arrival, until nothing is in flight or waiting.
func (t *trial) finish() {
	t.world.RunUntil(time.Unix(0, math.MaxInt64))
	t.world.Close()
}

// completed returns the policy's answer in the form that is recorded, where an error is a refusal.
func (t *trial) completed(c *call, err error) *policy.Decision {
	req, d := &c.asked, &c.decision
	switch {
	case err != nil:
		t.undecidable, t.why = t.undecidable+1, cmp.Or(t.why, err)
		d.Outcome, d.Limits = policy.Denied, d.Limits[:0]
		return t.withEveryRule(req, d)
	case d.Outcome == policy.Denied:
		t.denied++
	case d.Outcome == policy.Banned:
		return t.withEveryRule(req, d)
	}
	return d
}

// withEveryRule replaces a refusal that was cut short, by a ban or by a cost that can never fit, with
// one that has all the rules that the request met. Their suggestions must make room for it too.
func (t *trial) withEveryRule(req *policy.Request, short *policy.Decision) *policy.Decision {
	d := &t.matched.decision
	if t.policy.Match(req, d) != nil {
		return short
	}
	d.Outcome = short.Outcome
	for i := range d.Limits {
		s := &d.Limits[i]
		if j := slices.IndexFunc(short.Limits, func(was policy.Status) bool { return was.Rule == s.Rule }); j >= 0 {
			s.Reason = short.Limits[j].Reason
		} else if limit, _ := t.byRule[s.Rule].limitFor(s); limit != nil && s.Cost > limit.Capacity {
			s.Reason = policy.OverLimit
		}
	}
	return d
}

// conclude records a request's outcome.
func (t *trial) conclude(c *call, d *policy.Decision, marks mark, waited time.Duration) {
	switch {
	case !d.Allowed():
		marks |= refused
	case waited > 0:
		marks, t.longest = marks|allowed|delayed, max(t.longest, waited)
	default:
		marks |= allowed
	}
	t.record(c, d, marks)
	if marks&refused != 0 && t.compared != nil {
		t.compared.noteRefusedElsewhere(&c.request)
	}
}
