package policy

import (
	"net/http"
	"slices"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/records"
	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/limit/engine"
	"github.com/tidegate/tidegate/internal/limit/memory"
)

// Rule describes a rule in force. It must not be changed. A reload makes new ones.
type Rule struct {
	Name string
	// Line is where the rule starts in its file.
	Line int
	// Match says in words which requests the rule applies to.
	Match string
	// Key names the attributes that it counts by, and Attributes all that it reads.
	Key, Attributes []string
	// Secret says that its keys come from headers, cookies, queries or bodies, and should be shown masked.
	Secret bool
	// Mounted says that it is not the file's: see [Policy.Mount].
	Mounted bool
	// Shadow says that it counts and reports but never refuses.
	Shadow bool

	// Limit is its rate limit, or the zero Limit if it has none.
	Limit tidegate.Limit
	// Plans has each plan's limit, or the zero Limit for an unlimited plan.
	Plans map[string]tidegate.Limit
	// Cost is the rule's own cost and CostName the named cost that it charges. With neither, it
	// charges the request's cost.
	Cost     int64
	CostName string
	// Money says that its limit is written in dollars. All its amounts are then millionths of a dollar.
	Money bool
	// KeepsUsage says that each key's use is kept for [Policy.Usage].
	KeepsUsage bool
	// Paced says that the policy does not count its limit, because the front end waits for it: see [WithOutbound].
	Paced bool
	// OnStoreError is its failure policy.
	OnStoreError tidegate.FailurePolicy
	// MaxWait is the longest that it makes a request wait.
	MaxWait time.Duration

	// Concurrency is the most requests in flight on this node, or the ceiling of an adaptive
	// limit, and FleetConcurrency the most on all nodes. They are 0 if there is no such limit.
	Concurrency, FleetConcurrency int
	// Adaptive says that its concurrency or its rate adapts, and Breaker that it has one.
	Adaptive, Breaker bool
	// NeedsDone says that the rule works only if [Decision.Done] is called when the response ends,
	// and NeedsStatus that Done must be told the response's status too. A front end that cannot do
	// that should say so through [Policy.Attach].
	NeedsDone, NeedsStatus bool
	// WaitingRoom says that its limit is on new visitors, who wait for it in a line.
	WaitingRoom bool
	// Fallback is nil if the rule has none.
	Fallback *Fallback

	spec     *rules.Rule
	position int // in the file
	key      []attr.Name
	// behindKey has the key and all that it is made from. A request must have what is required.
	behindKey, required []attr.Name
	renewalDate         func(*attr.Values) string // nil without renews
	lineage             *lineage
	storedAs            string // the name of its counts, bans and overrides
	alias               string // the other name that they may have, until the store has been read
	records             *records.Scope[quota]
	quotas              quotas
	strikes             *engine.Meter // counts refusals towards a ban, if it takes more than one
	holds               *engine.Meter // counts what requests under way hold, if the rule is metered
	scale               *scale        // nil if the rate is constant
	usage               *usageTerms   // nil if none is kept
	months              *months       // nil unless it has renews, or a monthly limit that is billed
	room                *waitingRoom  // nil if it has none, or is in shadow
	guards

	counters    *counters // nil unless it is mounted
	sharesTable bool      // with an earlier rule, whose stats have the keys
}

// Position returns how many rules come before this one in the rules file, or 0 if it is mounted.
func (r *Rule) Position() int { return r.position }

// IsLongLived reports whether the rule bans, keeps usage or has a limit of ten minutes or more, so that its
// state should outlast a restart.
func (r *Rule) IsLongLived() bool {
	longest := r.Limit.Per
	for _, limit := range r.Plans {
		longest = max(longest, limit.Per)
	}
	return longest >= memory.LongPeriod || r.KeepsUsage || r.spec != nil && r.spec.Ban != nil
}

// Fallback is what an HTTP front end serves in place of a plain refusal. It tries Stale, then
// Handler or the fixed response, and refuses as usual if none gives an answer.
type Fallback struct {
	// Stale, if not 0, allows the last good response when it is at most this old.
	Stale time.Duration
	// Handler names a handler that the program has registered with its middleware.
	Handler string
	// Status, Header and Body are a fixed response. Status is 0 if there is none.
	Status int
	Header http.Header
	Body   string
	// NamedStatus is the status that the rule states, or 0. A refused write, such as a POST, is
	// given no other below 400.
	NamedStatus int
}

// Rules returns the rules in force, in the file's order and then those mounted.
func (p *Policy) Rules() []*Rule { return slices.Clone(p.current.Load().all) }

func describe(spec *rules.Rule, shadow bool) *Rule {
	r := &Rule{
		Name: spec.Name, Line: spec.Line, Match: spec.Match.String(), Shadow: shadow || spec.Shadow,
		Cost: spec.Cost, CostName: spec.CostName, Money: spec.Money, MaxWait: spec.Queue.Wait,
		Concurrency: spec.Concurrency.Max, FleetConcurrency: spec.FleetConcurrency,
		Adaptive: spec.Concurrency.Adaptive || spec.AdaptiveRate != nil, Breaker: spec.Breaker != nil,
		NeedsDone:    spec.RefundOn != nil || spec.Guards(),
		NeedsStatus:  spec.RefundOn != nil || spec.Breaker != nil,
		Fallback:     (*Fallback)(spec.Fallback),
		KeepsUsage:   spec.Usage != nil,
		OnStoreError: spec.OnStoreError,
		WaitingRoom:  spec.WaitingRoom != nil,
		spec:         spec,
	}
	if spec.Except != nil {
		r.Match += ", except " + spec.Except.String()
	}
	for _, name := range spec.Key {
		r.Key = append(r.Key, name.String())
	}
	r.Attributes = slices.Clone(r.Key)
	read := slices.Clone(spec.Queue.Fair)
	for _, c := range slices.Concat(slices.Concat(spec.Match, spec.Except)...) {
		read = append(read, c.Attr)
	}
	for _, attribute := range read {
		if name := attribute.String(); !slices.Contains(r.Attributes, name) {
			r.Attributes = append(r.Attributes, name)
		}
	}
	if spec.Renews != nil && !slices.Contains(r.Attributes, spec.Renews.String()) {
		r.Attributes = append(r.Attributes, spec.Renews.String())
	}
	if spec.Limit != nil {
		r.Limit = tidegate.Limit(spec.Limit.Config)
	}
	if spec.Plans != nil {
		r.Plans = map[string]tidegate.Limit{}
	}
	for plan, limit := range spec.Plans {
		if r.Plans[plan] = (tidegate.Limit{}); limit != nil {
			r.Plans[plan] = tidegate.Limit(limit.Config)
		}
	}
	return r
}
