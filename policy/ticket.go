package policy

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/algo"
	"github.com/tidegate/tidegate/internal/engine"
)

// TicketLife is how long after [Policy.Reserve] its ticket can be settled.
const TicketLife = time.Hour

var (
	// ErrBadTicket is for a ticket that is malformed or past [TicketLife]. It comes wrapped in [ErrBadRequest].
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

// ticket is a reservation as plain data. Its JSON, after ticketVersion, is what callers hold.
type ticket struct {
	ID       string     `json:"id"`
	Expires  int64      `json:"exp"` // Unix seconds
	Reserved []reserved `json:"r"`
	// Costs names what the caller may settle, if any rule charged a named cost.
	Costs []string `json:"costs,omitempty"`
	// Node is who made the ticket, if it charged its own share of a limit because the store had failed.
	Node string `json:"node,omitempty"`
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
}

const ticketVersion = "t1."

// newSettled returns the limit that each ticket can pass once. It remembers for twice a ticket's
// life, which leaves room for nodes' clocks to differ.
func (p *Policy) newSettled() (*engine.Meter, error) {
	once, err := algo.NewLimit(algo.Config{Count: 1, Per: 2 * TicketLife})
	if err != nil {
		return nil, err
	}
	return p.meterFor(once, engine.Options{Name: "/settled", Store: p.store, OnStoreError: engine.FailDeny}, nil)
}

// Reserve is [Policy.Decide] with costs that are estimates. If the request is allowed, it returns a
// ticket with which any node can correct them. If it is never settled, the estimates stand.
//
// A ticket holds the request's keys and is not signed, so keep it from the client.
func (p *Policy) Reserve(ctx context.Context, req *Request, d *Decision) (string, error) {
	d.reserving = true
	err := p.Decide(ctx, req, d)
	if d.reserving = false; err != nil || !d.Allowed() {
		return "", err
	}
	t := ticket{ID: rand.Text(), Expires: p.now().Add(TicketLife).Unix()}
	for _, s := range d.Limits {
		if s.charge == nil || s.Rule.Cost != 0 || s.mode == Peek || s.mode == Refund {
			continue
		}
		c := s.charge.Ticket()
		t.Reserved = append(t.Reserved, reserved{
			s.Rule.Name, c.Meter.Limit.Shape, s.Plan, []byte(c.Key), len(c.Shard), c.Charged, [2]int64{c.Receipt.At, c.Receipt.Slack}, c.Fallback,
		})
		if c.Fallback {
			t.Node = p.id
		}
		if s.Rule.CostName != "" {
			t.Costs = append(t.Costs, s.Rule.CostName)
		}
	}
	if t.Costs != nil {
		t.Costs = slices.Compact(slices.Sorted(slices.Values(append(t.Costs, req.costNames()...))))
	}
	text, err := json.Marshal(t)
	return ticketVersion + base64.RawURLEncoding.EncodeToString(text), err
}

// Settle replaces a ticket's estimates with the actual costs. The one named "" stands for the
// request's plain cost, and a cost that is left out stays as estimated. Less is refunded, but only
// while the estimate still counts; more is charged even past the limit.
//
// A ticket is settled once, however often and wherever it is presented. Settle reports whether this
// call did it. What a node charged to its own share while the store failed, only that node can correct.
// Work that was cancelled still has a cost, so Settle outlives ctx.
func (p *Policy) Settle(ctx context.Context, text string, actual ...Cost) (settled bool, err error) {
	t, err := p.readTicket(text)
	if err != nil {
		return false, badRequest(err)
	}
	if err := checkCosts(0, actual); err != nil {
		return false, err
	}
	if len(t.Costs) > 0 && !slices.ContainsFunc(actual, func(c Cost) bool { return slices.Contains(t.Costs, c.Name) }) {
		return false, badRequest(fmt.Errorf("no cost given is one that was reserved; this ticket is for %.200q", t.Costs))
	}
	local := t.Node != "" && !slices.ContainsFunc(t.Reserved, func(r reserved) bool { return !r.Fallback })
	if local && t.Node != p.id {
		return false, nil
	}
	b := engine.NewBatch()
	defer b.Release()
	marker := b.Add(p.settled, t.ID, 1) // if this is refused, nothing else takes effect
	if local {
		marker.KeepLocal()
	}
	for _, r := range t.Reserved {
		s := p.reopen(r)
		if s == nil || r.Fallback && t.Node != p.id {
			continue
		}
		if amount, given := findCost(actual, s.Rule.CostName); given && amount != r.Charged {
			receipt := algo.Receipt{At: r.Receipt[0], Slack: r.Receipt[1]}
			b.AddSettlement(engine.Ticket{Meter: s.meter, Key: s.key, Shard: s.shard, Charged: r.Charged, Receipt: receipt, Fallback: r.Fallback}, amount)
		}
	}
	// The marker goes where the corrections go, to share their atomic step. That place must follow
	// from the ticket alone, or a retry with other costs would miss it.
	for _, r := range t.Reserved {
		if r.Shard > 0 {
			marker.Shard = string(r.Key[:r.Shard])
			break
		}
	}
	if err := b.Do(context.WithoutCancel(ctx)); err != nil {
		return false, err
	}
	return b.Allowed(), storeFailed(b.StoreErr())
}

// reopen finds the quota that a reservation was made under, or nil if its counts are gone.
func (p *Policy) reopen(r reserved) *Status {
	s := &Status{Rule: p.current.Load().byName[r.Rule], Plan: r.Plan, key: string(r.Key), shard: string(r.Key[:r.Shard]), mode: Refund}
	if s.Rule == nil || p.resolve(s) != nil || s.meter == nil || s.meter.Limit.Shape != r.Shape {
		return nil
	}
	return s
}

func (p *Policy) readTicket(text string) (t ticket, err error) {
	encoded, ok := strings.CutPrefix(text, ticketVersion)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || json.Unmarshal(data, &t) != nil || t.ID == "" || len(t.Reserved) > MaxLimits {
		return t, ErrBadTicket
	}
	latest := p.now().Add(algo.Horizon + algo.MaxPer).UnixNano()
	for _, r := range t.Reserved {
		if r.Shard < 0 || r.Shard > len(r.Key) || engine.CheckAmount(r.Charged) != nil || r.Receipt[0] < 0 || r.Receipt[0] > latest {
			return t, ErrBadTicket
		}
	}
	if p.now().Unix() > t.Expires {
		return t, fmt.Errorf("%w: it is over %v old", ErrBadTicket, TicketLife)
	}
	return t, nil
}
