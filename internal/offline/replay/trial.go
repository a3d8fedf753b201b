package replay

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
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
	arrivals  arrivals
	denied    int64
	longest   time.Duration // delay
	// undecidable counts the requests that a server would answer with a 4xx, for the reason in why.
	undecidable int64
	why         error

	queues     bool // some rule can make a request wait
	translator *translator
	spare      []*policy.Decision
	wanted     *attributes
	address    string // of the request last translated, as a key spells it
	atAddress  bool   // the journal's selected key is that address
	key        []byte // room for any other
}

// ruleTrial is one rule's part in a trial.
type ruleTrial struct {
	*policy.Rule
	spec *rules.Rule
	keys *table
	// slots has its keys again with their durations, if it limits concurrency.
	slots *table
	// Most rules have no key, or only the address, and then the key need not be copied.
	keyless, byAddress bool
}

func newTrial(source policy.Source, j *journal, wanted *attributes) (t *trial, err error) {
	t = &trial{name: source.Name, spec: source.File, journal: j, wanted: wanted, addresses: j.newTable(nil)}
	t.world, t.translator = fleet.NewWorld(time.Unix(0, 0)), newTranslator(wanted, t.spec)
	source.File = requiringNothing(source.File)
	if t.policy, err = policy.New(withoutRooms(source), policy.WithClock(t.world.Now)); err != nil {
		return nil, err
	}
	for i, rule := range t.policy.Rules() {
		r := &ruleTrial{Rule: rule, spec: t.spec.Rules[i]}
		r.keyless, r.byAddress = len(r.spec.Key) == 0, slices.Equal(r.spec.Key, []attr.Name{{Kind: attr.IP}})
		t.queues = t.queues || rule.MaxWait > 0
		r.keys = j.newTable(rateFinder(t.spec, r.spec))
		if r.Concurrency > 0 || r.FleetConcurrency > 0 {
			r.slots = j.newTable(slotFinder{})
			r.keys.slots = r.slots
		}
		t.rules = append(t.rules, r)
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

func (t *trial) ruleOf(s *policy.Status) *ruleTrial { return t.rules[s.Rule.Position()] }

// limitFor returns the rate limit that applies to a status, if any, and whether it is the rule's own.
func (r *ruleTrial) limitFor(s *policy.Status) (limit *algo.Limit, own bool) {
	if s.Plan != "" {
		if limit, onPlan := r.spec.Plans[rules.PlanName(s.Plan)]; onPlan {
			return limit, false
		}
	}
	return r.spec.Limit, r.spec.Limit != nil
}

// arrive decides requests in their order. If no rule can make one wait, they need no task.
func (t *trial) arrive(requests []request) {
	if t.queues {
		for len(requests) > 0 {
			requests = requests[t.decideAsTask(requests):]
		}
		return
	}
	for i := range requests {
		r := &requests[i]
		t.world.RunTo(time.Duration(r.time))
		req, d := t.translate(r), t.decision()
		t.conclude(r, t.completed(req, d, t.policy.Book(context.Background(), req, d)), arrived, 0)
	}
}

// decideAsTask lets a request sleep inside Decide, as a server's goroutine would. One that does is
// counted now, and its outcome later. Changing tasks is dear, so one goes on through the requests
// until it sleeps or another is due to wake. It returns how many it has taken.
func (t *trial) decideAsTask(requests []request) (taken int) {
	var (
		r     *request
		d     *policy.Decision // nil between requests
		slept bool
	)
	t.world.RunTo(time.Duration(requests[0].time))
	t.world.Go(func(ctx context.Context) {
		for taken < len(requests) && t.world.Advance(time.Duration(requests[taken].time)) {
			r, d = &requests[taken], t.decision()
			taken++
			began, req := t.world.Elapsed(), t.translate(r)
			err := t.policy.Decide(ctx, req, d)
			if slept {
				t.translate(r) // into req again, since others have used it meanwhile
				t.conclude(r, t.completed(req, d, err), 0, t.world.Elapsed()-began)
				return
			}
			t.conclude(r, t.completed(req, d, err), arrived, 0)
			d = nil
		}
	})
	if d != nil {
		t.record(r, d, arrived)
		r, slept = new(r.clone()), true
	}
	return taken
}

// finish runs on past the last arrival, until nothing is in flight or waiting.
func (t *trial) finish() {
	t.world.RunUntil(time.Unix(0, math.MaxInt64))
	t.world.Close()
}

// translate returns the policy's view of a request, and sets t.address.
func (t *trial) translate(r *request) *policy.Request {
	req := t.translator.translate(r)
	// The header is there even if the line had none, and the policy would take its peer for a balancer.
	if proxies := &t.spec.Proxies; len(proxies.Trusted) > 0 && req.Header.Get(proxies.Header) != "" {
		req.Addr = t.policy.ClientAddr(req.Addr, req.Header)
	}
	if t.address = r.client; r.named || r.client == "" || req.Addr != r.addr || t.spec.IPv6Prefix != t.wanted.ipv6Prefix {
		t.address = string(attr.AppendAddrKey(make([]byte, 0, 64), req.Addr, t.spec.IPv6Prefix))
	}
	return req
}

// completed returns the policy's answer in the form that is recorded, where an error is a refusal.
func (t *trial) completed(req *policy.Request, d *policy.Decision, err error) *policy.Decision {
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
	d := t.decision()
	if t.policy.Match(req, d) != nil {
		t.recycle(d)
		return short
	}
	d.Outcome = short.Outcome
	for i := range d.Limits {
		s := &d.Limits[i]
		if j := slices.IndexFunc(short.Limits, func(was policy.Status) bool { return was.Rule == s.Rule }); j >= 0 {
			s.Reason = short.Limits[j].Reason
		} else if limit, _ := t.ruleOf(s).limitFor(s); limit != nil && s.Cost > limit.Capacity {
			s.Reason = policy.OverLimit
		}
	}
	t.recycle(short)
	return d
}

func (t *trial) decision() *policy.Decision {
	if n := len(t.spare) - 1; n >= 0 {
		d := t.spare[n]
		t.spare = t.spare[:n]
		return d
	}
	return new(policy.Decision)
}

func (t *trial) recycle(d *policy.Decision) { t.spare = append(t.spare, d) }

// conclude records a request's outcome. An allowed one keeps its slots for as long as the log says that it took.
func (t *trial) conclude(r *request, d *policy.Decision, marks mark, waited time.Duration) {
	switch {
	case !d.Allowed():
		marks |= refused
	case waited > 0:
		marks, t.longest = marks|allowed|delayed, max(t.longest, waited)
	default:
		marks |= allowed
	}
	t.record(r, d, marks)
	if marks&refused != 0 && t.compared != nil {
		t.compared.noteRefusedElsewhere(r)
	}
	if d.NeedsDone() {
		result := t.translator.result(r)
		t.world.Call(r.duration, func() {
			d.Done(result)
			t.recycle(d)
		})
	} else {
		t.recycle(d)
	}
}
