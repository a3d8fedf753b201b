package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/internal/decide/seal"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/engine"
	"github.com/tidegate/tidegate/internal/limit/store"
	"github.com/tidegate/tidegate/internal/ops/usage"
)

// TicketLife is how long after [Policy.Reserve] its ticket can be settled.
const TicketLife = time.Hour

var (
	// ErrBadTicket is for a ticket that is malformed, altered, from another fleet or past [TicketLife].
	// It comes wrapped in [ErrBadRequest].
	ErrBadTicket = errors.New("the ticket is not valid")
	// ErrStoreFailed is for a change that could not be made, or not confirmed, because the store
	// failed. It is safe to try again.
	ErrStoreFailed = errors.New("the store failed")
)

func storeFailed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrStoreFailed, err)
}

// ticket is a reservation as plain data. Callers hold its JSON, sealed.
type ticket struct {
	// Node is the process that made the ticket, and Serial counts its tickets.
	Node     string     `json:"node"`
	Serial   uint64     `json:"serial"`
	Expires  int64      `json:"exp"` // Unix seconds
	Reserved []reserved `json:"r"`
	// Costs names what the caller may settle, if any rule charged a named cost.
	Costs []string `json:"costs,omitempty"`
	// Usage is what the estimates added to the totals that are kept for billing.
	Usage []store.UsageEntry `json:"u,omitempty"`
}

type reserved struct {
	Rule     string   `json:"n"`
	Shape    string   `json:"s"`
	Plan     string   `json:"p,omitempty"`
	Key      []byte   `json:"k"`
	Shard    int      `json:"h"` // as a length of Key
	Charged  int64    `json:"c"`
	Receipt  [2]int64 `json:"at"`
	Fallback bool     `json:"f,omitempty"`
	RenewsOn uint8    `json:"d,omitempty"`
}

const ticketKind = "t2"

// Reserve is [Policy.Decide] with costs that are estimates. If the request is allowed, it returns a
// ticket with which any node can correct them. If it is never settled, the estimates stand.
//
// A ticket is encrypted and signed. Whoever holds it can still name the costs, so keep it from the client.
func (p *Policy) Reserve(ctx context.Context, req *Request, d *Decision) (string, error) {
	estimate := *req
	estimate.Estimated = true
	if err := p.Decide(ctx, &estimate, d); err != nil || !d.Allowed() {
		return "", err
	}
	// From here on the ticket corrects the costs, and the decision ends only what else it holds.
	d.ticketed, d.pending = true, d.pending && slices.ContainsFunc(d.Limits, func(s Status) bool { return s.Rule.NeedsDone })
	t := ticket{Node: p.id, Serial: p.tickets.Add(1), Expires: p.now().Add(TicketLife).Unix()}
	for _, s := range d.Limits {
		if !s.isCharged() || s.Rule.Cost != 0 && s.Rule.spec.RefundOn == nil {
			continue
		}
		c := s.charge.Ticket()
		t.Reserved = append(t.Reserved, reserved{
			s.Rule.storedAs, c.Meter.Limit.Shape, s.Plan, []byte(s.key), len(s.shard), c.Charged, [2]int64{c.Receipt.At, c.Receipt.Slack}, c.Fallback, s.renewsOn,
		})
		if s.Rule.CostName != "" {
			t.Costs = append(t.Costs, s.Rule.CostName)
		}
	}
	for _, b := range d.booked {
		if _, isKept := p.store.(store.Usage); isKept {
			b.entry.Once = p.ledger.NewMark(b.entry.Key)
		}
		t.Usage = append(t.Usage, b.entry)
	}
	if t.Costs != nil {
		t.Costs = slices.Compact(slices.Sorted(slices.Values(append(t.Costs, req.costNames()...))))
	}
	data, err := json.Marshal(t)
	return p.keyring.Seal(ctx, ticketKind, data), err
}

// Settle is [Policy.Done] for a result that has only costs.
func (p *Policy) Settle(ctx context.Context, ticket string, actual ...Cost) (settled bool, err error) {
	return p.Done(ctx, ticket, Result{Costs: actual})
}

// Done ends a ticket's request, as [Decision.Done] does a decision's. Where the real cost is less than
// the estimate, the rest is refunded while the estimate still counts; more is charged even past the limit.
//
// A ticket is settled once, however often and wherever it is presented. Done reports whether this
// call did it. What a node charged to its own share while the store failed, only that node can correct.
// The usage that is kept for billing is corrected once in any case, even if the error is [ErrStoreFailed].
// Work that was cancelled still has a cost, so Done outlives ctx.
func (p *Policy) Done(ctx context.Context, text string, result Result) (settled bool, err error) {
	ctx = context.WithoutCancel(ctx)
	t, err := p.openTicket(ctx, text)
	if err != nil {
		return false, err
	}
	if err := checkCosts(0, result.Costs); err != nil {
		return false, err
	}
	needsCost := result.Costs != nil || result.Status == 0 && !result.Failed && !result.Ignore
	if len(t.Costs) > 0 && needsCost && !slices.ContainsFunc(result.Costs, func(c Cost) bool { return slices.Contains(t.Costs, c.Name) }) {
		return false, badRequest(fmt.Errorf("no cost given is one that was reserved; this ticket is for %.200q", t.Costs))
	}
	var corrected []*Status
	p.correctTicketUsage(t, result, func() (claim usage.Claim) {
		claim, corrected, err = p.claim(ctx, t, result)
		settled = claim == usage.Won
		return claim
	})
	if settled {
		p.observeEnd(result, corrected)
	}
	return settled, err
}

// claim corrects a ticket's limits, unless it has been settled before.
func (p *Policy) claim(ctx context.Context, t *ticket, result Result) (_ usage.Claim, corrected []*Status, err error) {
	b := engine.NewBatch()
	defer b.Release()
	var open, known bool
	if own := t.Node == p.id; p.store == nil || t.isAllFallback() {
		open, known = own && p.settled.add(t, p.now()), own
	} else {
		isRepeat := p.settled.has(t)
		open = !isRepeat && (own || !p.settled.mayLackMarkers())
		known = open || isRepeat
		// If the marker is refused, nothing else takes effect. A repeat puts back one that the store has lost.
		marker := b.Add(p.settled.markers, t.Node+"/"+strconv.FormatUint(t.Serial, 10), 1)
		marker.Shard = cmp.Or(t.shard(), marker.Shard)
	}
	if open {
		corrected = p.addCorrections(b, t, result)
	}
	if err := b.Do(ctx); err != nil {
		return usage.Unknown, nil, err
	}
	switch err = storeFailed(b.StoreErr()); {
	case open && b.Allowed():
		p.settled.add(t, p.now())
		return usage.Won, corrected, err
	case !known || open && err != nil:
		return usage.Unknown, nil, err
	}
	return usage.Lost, nil, err
}

// isAllFallback reports whether the ticket charged only its node's own share, because the store had failed.
func (t *ticket) isAllFallback() bool {
	return len(t.Reserved) > 0 && !slices.ContainsFunc(t.Reserved, func(r reserved) bool { return !r.Fallback })
}

// shard returns where the corrections go, so that the marker can share their atomic step. That place
// must follow from the ticket alone, or a retry with other costs would miss it.
func (t *ticket) shard() string {
	for _, r := range t.Reserved {
		if r.Shard > 0 {
			return string(r.Key[:r.Shard])
		}
	}
	return ""
}

func (p *Policy) addCorrections(b *engine.Batch, t *ticket, result Result) (statuses []*Status) {
	for _, r := range t.Reserved {
		s := p.reopen(r)
		if s == nil || r.Fallback && t.Node != p.id {
			continue
		}
		if s.Cost = result.costUnder(s.Rule, r.Charged); s.Cost != r.Charged {
			receipt := algo.Receipt{At: r.Receipt[0], Slack: r.Receipt[1]}
			b.AddSettlement(engine.Ticket{Meter: s.meter, Key: s.key, Shard: s.shard, Charged: r.Charged, Receipt: receipt, Fallback: r.Fallback}, s.Cost)
		}
		statuses = append(statuses, s)
	}
	return statuses
}

// reopen finds the quota that a reservation was made under, or nil if its counts are gone.
func (p *Policy) reopen(r reserved) *Status {
	s := &Status{Rule: p.current.Load().byStoredName[r.Rule], Plan: r.Plan, key: string(r.Key), shard: string(r.Key[:r.Shard]), mode: Refund, renewsOn: r.RenewsOn}
	if s.Rule == nil || p.resolve(s) != nil || s.meter == nil || s.meter.Limit.Shape != r.Shape {
		return nil
	}
	return s
}

func (p *Policy) openTicket(ctx context.Context, text string) (*ticket, error) {
	data, err := p.keyring.Open(ctx, ticketKind, text)
	t := new(ticket)
	switch {
	case errors.Is(err, seal.ErrInvalid) || errors.Is(err, seal.ErrForeign):
		return nil, badRequest(fmt.Errorf("%w: %w", ErrBadTicket, err))
	case err != nil:
		return nil, storeFailed(err)
	case json.Unmarshal(data, t) != nil || !t.isSound(p.now()):
		return nil, badRequest(ErrBadTicket)
	case p.now().Unix() > t.Expires:
		return nil, badRequest(fmt.Errorf("%w: it is over %v old", ErrBadTicket, TicketLife))
	}
	return t, nil
}

// isSound keeps the arithmetic safe even from someone who has the secret.
func (t *ticket) isSound(now time.Time) bool {
	latest := now.Add(algo.Horizon + algo.MaxPer).UnixNano()
	return len(t.Reserved) <= MaxLimits && !slices.ContainsFunc(t.Reserved, func(r reserved) bool {
		return r.Shard < 0 || r.Shard > len(r.Key) || engine.CheckAmount(r.Charged) != nil || r.Receipt[0] < 0 || r.Receipt[0] > latest
	})
}
