package policy

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/memory"
	"github.com/tidegate/tidegate/internal/limit/store"
	"github.com/tidegate/tidegate/internal/ops/usage"
)

// usageTerms is how a rule keeps each key's usage.
type usageTerms struct {
	// calendars, by the day on which a key's months begin, give the periods of a key whose own limit has none.
	calendars [32]*algo.Limit
	// hashed says which parts of a key are credentials. It is nil if none is.
	hashed []bool
}

// pastPeriods is how many periods are kept before the present one, unless the rule says.
var pastPeriods = map[time.Duration]int{algo.Day: 92, algo.Week: 52, algo.Month: 12}

// credentialName fits the attributes of a caller's own that are taken for credentials.
var credentialName = regexp.MustCompile(`(?i)(key|token|secret|password)$`)

// usedTimeout bounds how long [Policy.Used] waits for a store that has stalled.
const usedTimeout = time.Second

var utcMonths, _ = algo.NewLimit(algo.Config{Per: algo.Month, Algorithm: algo.FixedWindow, Zone: time.UTC})

func (p *Policy) openLedger() (err error) {
	if p.clock != nil { // a simulation bills nobody
		return nil
	}
	kept, ok := p.store.(store.Usage)
	if !ok {
		kept = usage.InMemory(cmp.Or(p.maxKeys, memory.DefaultKeys), p.log)
	}
	p.ledger, err = usage.Open(kept, store.StateOf(p.store), p.log)
	return err
}

// equipUsage readies the rules that keep usage, and returns where their notices go, or nil.
func (p *Policy) equipUsage(set *ruleset) (usage.Receiver, error) {
	if p.ledger == nil {
		return nil, nil
	}
	var receiver usage.Receiver
	for _, r := range set.rules {
		if r.KeepsUsage {
			r.usage, set.keepsUsage = set.newUsageTerms(r.spec), true
		}
		if r.spec.Notify != nil {
			receiver = usage.LogReceiver(p.log)
		}
	}
	w := set.Webhook
	if w == nil {
		return receiver, nil
	}
	secret, err := w.ReadSecret()
	if err == nil {
		receiver, err = usage.WebhookReceiver(w.URL, secret)
	}
	if err != nil {
		return nil, &FileError{File: set.source.Name, Line: w.Line, Cause: "webhook: " + err.Error()}
	}
	return receiver, nil
}

// startUsage leaves a policy that keeps no usage without the ledger's goroutines.
func (p *Policy) startUsage(set *ruleset, receiver usage.Receiver) {
	if p.ledger == nil {
		return
	}
	if p.ledger.DeliverTo(receiver); set.keepsUsage || receiver != nil {
		p.ledger.Start()
	}
}

func (s *ruleset) newUsageTerms(spec *rules.Rule) *usageTerms {
	u, calendar := new(usageTerms), spec.Limit
	if calendar.Zone == nil {
		calendar = utcMonths
	}
	for day := range u.calendars {
		u.calendars[day] = calendar.Anchored(max(day, 1))
	}
	for _, name := range spec.Key {
		u.hashed = append(u.hashed, *cmp.Or(spec.Usage.Hash, new(s.Secret(name) || credentialName.MatchString(name.Field))))
	}
	if !slices.Contains(u.hashed, true) {
		u.hashed = nil
	}
	return u
}

// usageName returns what a key's usage is kept under. Each credential in it gives way to hash's result.
func (r *Rule) usageName(key string, hash func(string) string) string {
	if r.usage.hashed != nil && !attr.IsFallback(key) {
		key = attr.ReplaceParts(key, r.usage.hashed, func(i int, value string) string {
			if r.key[i].IsAuthorization() {
				value = strings.TrimPrefix(value, "Bearer ")
			}
			return hash(value)
		})
	}
	return usage.Name(key)
}

// usageEntry returns an empty change to the total that a status counts towards.
func (s *Status) usageEntry(now time.Time) store.UsageEntry {
	r := s.Rule
	e := store.UsageEntry{Key: r.usageName(s.key, usage.Hash), Terms: store.Terms{At: now.UnixMilli(), Limit: store.NoLimit, Plan: s.Plan}, Shares: r.spec.Notify}
	if r.Money {
		e.Currency = rules.MoneyCost
	}
	calendar, hasOwn := r.usage.calendars[s.renewsOn], s.meter != nil && s.meter.Limit.Zone != nil
	if hasOwn {
		calendar, e.Limit = s.meter.Limit, s.Limit
	}
	var start, end int64
	if hasOwn && s.ResetAfter > 0 && s.Reason != KeyBanned {
		// The store's clock has chosen the window, and it may be one that an earlier date opened.
		start, end = calendar.WindowEnding(now.Add(s.ResetAfter).UnixNano())
	} else {
		start, end = calendar.Window(now.UnixNano())
	}
	if s.month.ends != 0 && calendar.IsMonthly() {
		if monthStart, monthEnd := r.months.bounds(s.month); !hasOwn || monthEnd == end {
			start, end = monthStart, monthEnd
		}
	}
	days := int(calendar.Per / algo.Day)
	e.Starts, e.Period = time.Unix(0, start).Unix(), store.Period{Rule: r.Name, Ends: time.Unix(0, end).Unix(), Days: int64(days)}
	if calendar.IsMonthly() {
		days++ // so that no month is cut short
	}
	e.Expires = e.Ends + int64(days*cmp.Or(r.spec.Usage.Keep, pastPeriods[calendar.Per]))*int64(algo.Day/time.Second)
	return e
}

// booking is what an allowed request has added to one total, kept for its ending to correct.
type booking struct {
	rule  *Rule
	entry store.UsageEntry
}

// countUsage adds a decided request to its keys' totals. What counts is what was let through, even
// where a rule in shadow, an unlimited plan or a failed store has charged nothing.
func (d *Decision) countUsage() {
	for i := range d.Limits {
		s := &d.Limits[i]
		if s.Rule.usage == nil || s.Repeat || s.mode == Peek || s.mode == Charge && !d.Allowed() {
			continue
		}
		e := s.usageEntry(d.asked)
		if s.mode == Refund {
			e.Credit = s.Cost
		} else if e.Amount = s.Cost; d.Allowed() && (d.estimated || d.pending) {
			d.booked, d.pending = append(d.booked, booking{s.Rule, e}), true
		}
		if s.Cost > 0 {
			d.policy.ledger.Add(&e)
		}
	}
}

// correctUsage books what a request has really cost to the period of its charge.
func (p *Policy) correctUsage(b booking, result Result) {
	if b.entry.Amount = result.costUnder(b.rule, b.entry.Amount) - b.entry.Amount; b.entry.Amount != 0 {
		p.ledger.Add(&b.entry)
	}
}

// correctTicketUsage is correctUsage for a ticket, around the claim that settles it.
func (p *Policy) correctTicketUsage(t *ticket, result Result, claim func() usage.Claim) {
	var corrections []store.UsageEntry
	for _, e := range t.Usage {
		if r := p.current.Load().byName[e.Rule]; r != nil && p.ledger != nil {
			if e.Amount = result.costUnder(r, e.Amount) - e.Amount; e.Amount != 0 {
				corrections = append(corrections, e)
			}
		}
	}
	if corrections == nil {
		claim()
		return
	}
	p.ledger.Start() // the rule may have stopped keeping usage before this node began
	p.ledger.Correct(corrections, claim)
}

// Used returns how much a status's key has used, overage included. It reports false if that is
// not known: on an unlimited plan that keeps no usage, for one, or while the store fails.
func (p *Policy) Used(ctx context.Context, s *Status) (used int64, known bool) {
	if known = s.meter != nil && !s.Degraded && (s.Reason == 0 || s.Reason == OverLimit); known {
		used = max(s.meter.Limit.Capacity-s.allowance-s.Remaining+s.Overage, 0)
	}
	// A meter does not tell how far it is overdrawn.
	if s.Rule.usage == nil || s.Degraded || known && used < s.meter.Limit.Capacity || s.meter != nil && s.meter.Limit.Zone == nil {
		return used, known
	}
	ctx, cancel := context.WithTimeout(ctx, usedTimeout)
	defer cancel()
	e := s.usageEntry(p.now())
	total, err := p.ledger.Used(ctx, e.Period, e.Key)
	return max(used, total), known || err == nil
}

// Usage is what one key has used under one rule in one period, after refunds and settling. It has the
// fields of the export: Rule, Key, PeriodStart, PeriodEnd, Limit, Used, Overage, Plan and Currency. The
// amounts are strings of exact decimal digits, and Limit points to one, or is nil if there is no limit.
type Usage struct{ usageRow }

type usageRow = usage.Row

// UsageQuery selects usage.
type UsageQuery struct {
	// Rule need not be in force any more.
	Rule string
	// Key is a key as [Status.Key] or a [Usage] gives it. If it is empty, every key is selected.
	Key string
	// Only the periods that end after After, and by Until, are selected. A zero time is no bound.
	After, Until time.Time
}

// Usage calls visit with each total that q selects, from the oldest period on, and holds only a few
// in memory at a time. It includes all that this node has admitted, and what other nodes had a
// quarter of a second ago. The error is visit's, or else an [ErrStoreFailed].
func (p *Policy) Usage(ctx context.Context, q UsageQuery, visit func(Usage) error) error {
	if p.ledger == nil {
		return nil
	}
	selected := usage.Query{Rule: q.Rule, After: q.After, Until: q.Until}
	if q.Key != "" {
		selected.Key = new(p.current.Load().typedUsageName(q.Rule, q.Key))
	}
	var visitErr error
	err := p.ledger.Read(ctx, selected, func(t *store.Total) error {
		visitErr = visit(Usage{usage.RowOf(t)})
		return visitErr
	})
	if visitErr != nil || errors.Is(err, context.Canceled) {
		return err
	}
	return storeFailed(err)
}

// typedUsageName is [Rule.usageName] for a key that an operator typed, which may be hashed already.
func (s *ruleset) typedUsageName(rule, key string) string {
	located, err := s.locate(rule, key)
	if err != nil || located.Rule.usage == nil {
		return key
	}
	return located.Rule.usageName(located.key, func(value string) string {
		if usage.IsHash(value) {
			return value
		}
		return usage.Hash(value)
	})
}
