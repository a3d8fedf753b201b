package policy

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/match"
	"github.com/tidegate/tidegate/internal/limit/engine"
)

// Outcome is what becomes of a request.
type Outcome uint8

// When rules disagree, the later outcome in this list wins.
const (
	Allowed      Outcome = iota
	Unavailable          // no room: overload, a waiting room, an open breaker, or a failed store and on_store_error: deny
	Limited              // a quota is used up
	Banned               // the key is banned
	Unauthorized         // the request lacks a required attribute
	Denied               // the request is on the deny list
)

func (o Outcome) String() string {
	return [...]string{"allowed", "unavailable", "limited", "banned", "unauthorized", "denied"}[o]
}

// HTTPStatus returns 200, 503, 429 for Limited and Banned, 401 or 403.
func (o Outcome) HTTPStatus() int {
	return [...]int{
		http.StatusOK, http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusTooManyRequests,
		http.StatusUnauthorized, http.StatusForbidden,
	}[o]
}

// Reason is why a rule refused a request.
type Reason uint8

// The reasons. The zero Reason means that the rule did not refuse.
const (
	OverLimit Reason = iota + 1
	KeyBanned
	Unidentified // an attribute that is required is missing
	StoreFailed
	Overloaded // no concurrency slot, and no place or no time left in the queue
	Waiting    // in a waiting room
	BreakerOpen
)

func (r Reason) String() string {
	return [...]string{"", "limited", "banned", "unidentified", "store_failed", "overloaded", "waiting", "breaker_open"}[r]
}

// Outcome returns what the reason makes of a request.
func (r Reason) Outcome() Outcome {
	return [...]Outcome{Allowed, Limited, Banned, Unauthorized, Unavailable, Unavailable, Unavailable, Unavailable}[r]
}

// Decision is a policy's answer. The zero value is ready to be filled, and filling it again
// allocates nothing. It must not be copied, nor used by two goroutines at once.
type Decision struct {
	Outcome Outcome
	// Degraded says that a store failed, so that a rule's failure policy decided.
	Degraded bool
	// RetryAfter is the longest wait of the rules that refused. It is 0 for Allowed, Unauthorized and Denied, and
	// if the decision [Decision.IsShut].
	RetryAfter time.Duration
	// Delay is how long the request waited for its turn or, after [Policy.Book], still has to.
	Delay time.Duration
	// Elapsed is how long deciding took, less waiting. It is measured only for an observer.
	Elapsed time.Duration
	// Limits has a status for each rule that applied, in the file's order. After a ban, it has
	// only the rules that the ban is on. It is valid until the decision is filled again.
	Limits []Status
	// Fallback is what to serve instead of the refusal, if the rule that refused says.
	Fallback *Fallback
	// Place is set if the visitor has to wait in a waiting room. See also [Decision.Cookies].
	Place *Place

	policy       *Policy
	set          *ruleset
	values       attr.Values
	search       match.Search
	recheck      match.Search // for conditions on the body
	keys         []byte       // the text of every key in Limits
	batch        engine.Batch
	priority     int
	visits       []visit
	shares       []share
	outlasts     bool // as Request.OutlastsContext
	estimated    bool // every charge needs its receipt
	refit        func([]Status) ([]Cost, error)
	ticketed     bool
	lacksDates   bool // it is for a key alone, without a request
	picked       bool
	alternatives int // among the picks
	caller       caller
	observing    context.Context // set while the observer runs
	booked       []booking
	progress
	held
}

// Status is one rule's part in a decision.
type Status struct {
	Rule *Rule
	// Request is the index of the request in [Policy.DecideAll], or of the [Pick].
	Request int
	// Repeat marks a status whose charge is that of an earlier request's. Count only the others.
	Repeat bool
	// Cost is what the request weighs under this rule.
	Cost int64
	// Plan names the plan whose limit applied, if any did.
	Plan string

	// Limit units pass in each Window. Window is 0 if no rate limit applied, and then Limit is the
	// rule's fixed concurrency, or 0, and Remaining means nothing.
	Limit  int64
	Window time.Duration
	// Remaining is how many more units fit now, and ResetAfter how long until all do.
	Remaining  int64
	ResetAfter time.Duration
	// Overage is how much the key has used past Limit, under a rule that allows that.
	Overage int64
	// These are set only for a request with [Request.Refit]. Room is the largest cost that fits now,
	// and Capacity the largest that ever does. If the rule refused, and its period is over a minute,
	// Held is how much other such requests hold until they end.
	Room, Capacity, Held int64
	// NeverFits is set by [Request.Refit] if the request is too large for the rule however long it waits.
	NeverFits bool

	// Reason is set if the rule refused or, being in shadow, would have. RetryAfter goes with it.
	Reason     Reason
	RetryAfter time.Duration
	// Shadow says that the rule had no say. Clients should not be told of it.
	Shadow   bool
	Degraded bool
	// AddressBanned says that the refusal is a ban on the client's address, and so neither the rule's doing nor the key's.
	AddressBanned bool
	// Overridden says that an override chose the limit or the plan.
	Overridden bool

	mode        Mode
	alternative bool
	rehearsed   bool
	renewsOn    uint8  // the day on which its months begin, or 0
	prorated    bool   // its limit is that of a short month
	isNewKey    bool   // the store had no month for its key
	month       month  // zero unless the rule keeps months
	allowance   int64  // how much overage the meter admits
	brought     *quota // by a pick, in place of the rule's
	key, shard  string // they point into Decision.keys
	patience    time.Duration
	meter       *engine.Meter  // nil if no rate limit applies
	charge      *engine.Charge // nil if nothing was asked of it
	hold        *engine.Charge // nil unless the charge is noted as a hold
}

// Refused reports whether the rule refused the request or, being in shadow, would have.
func (s *Status) Refused() bool { return s.Reason != 0 }

// IsShut reports whether the rule refused in a way that no wait would mend: its limit is 0, or the request never fits.
func (s *Status) IsShut() bool {
	return (s.Limit == 0 && s.Window > 0 || s.NeverFits) && s.Refused() && !s.prorated
}

// IsRefund reports whether Cost was given back, and not charged.
func (s *Status) IsRefund() bool { return s.mode == Refund }

// isReport reports whether the cost is one that the caller tells of afterwards, which moves whatever the outcome.
func (s *Status) isReport() bool { return s.mode == Record || s.mode == Refund }

// countsApart reports whether the rule's refusal leaves the request's other charges standing.
func (s *Status) countsApart() bool { return s.Shadow && !s.rehearsed }

// IsUnlimited reports whether a plan or an override lifts the rule's rate limit for this key.
func (s *Status) IsUnlimited() bool { return s.Window == 0 && s.Rule.Limit.Per > 0 }

// Key returns the key that the request was counted under. It is a stranger's text, and may be a
// credential if [Rule.Secret] is set.
func (s *Status) Key() string { return strings.Clone(s.key) }

// AppendKey appends Key to dst, which saves an allocation.
func (s *Status) AppendKey(dst []byte) []byte { return append(dst, s.key...) }

// Allowed reports whether the request may go ahead.
func (d *Decision) Allowed() bool { return d.Outcome == Allowed }

// IsShut reports whether any refusal [Status.IsShut], so that there is no time to retry at.
func (d *Decision) IsShut() bool {
	return d.anyStatus(func(s *Status) bool { return s.IsShut() && !s.Shadow })
}

// anyStatus is [slices.ContainsFunc] without a copy of each status.
func (d *Decision) anyStatus(holds func(*Status) bool) bool {
	for i := range d.Limits {
		if holds(&d.Limits[i]) {
			return true
		}
	}
	return false
}

// Tightest returns the status that speaks for the decision: the refusal with the longest wait or,
// if there is none, the limit with the least remaining. It is nil if no rule had a say.
func (d *Decision) Tightest() (tightest *Status) {
	for i := range d.Limits {
		s := &d.Limits[i]
		if s.Shadow || !s.Refused() && s.Window == 0 {
			continue
		}
		if tightest == nil || s.RetryAfter > tightest.RetryAfter ||
			s.RetryAfter == tightest.RetryAfter && s.Remaining < tightest.Remaining {
			tightest = s
		}
	}
	return tightest
}

func (d *Decision) reset(p *Policy) {
	if d.pending { // the last caller forgot, and no slot must leak
		d.Done(Result{Ignore: true})
	}
	d.Outcome, d.Degraded, d.Fallback = Allowed, false, nil
	d.RetryAfter, d.Delay, d.Elapsed = 0, 0, 0
	d.Place, d.visits = nil, d.visits[:0]
	d.Limits, d.keys, d.batch.Charges = d.Limits[:0], d.keys[:0], d.batch.Charges[:0]
	d.policy, d.set, d.priority, d.shares, d.booked = p, p.current.Load(), 0, d.shares[:0], d.booked[:0]
	d.refit = nil
	d.progress = progress{}
	d.estimated, d.ticketed, d.picked, d.alternatives = false, false, false, 0
}

// conclude works out the decision from its statuses.
func (d *Decision) conclude() {
	for i := range d.Limits {
		s := &d.Limits[i]
		if s.Shadow {
			continue
		}
		d.Degraded = d.Degraded || s.Degraded
		if s.Refused() {
			d.Outcome = max(d.Outcome, s.Reason.Outcome())
			if s.RetryAfter > d.RetryAfter {
				d.RetryAfter, d.Fallback = s.RetryAfter, s.Rule.Fallback
			}
		}
	}
	if d.Outcome == Unauthorized {
		d.RetryAfter, d.Fallback = 0, nil
	} else if d.RetryAfter > 0 && d.IsShut() {
		d.RetryAfter = 0
	}
}
