package client

import (
	"context"
	"time"

	"github.com/tidegate/tidegate"
)

// Reservation is a decision about estimated costs. If it is never settled, the estimates stand.
type Reservation struct {
	Decision
	client *Client
	ticket string
	local  *tidegate.Reservation // if the fallback decided
}

// Reserve is [Client.Check] with costs that are estimates.
func (c *Client) Reserve(ctx context.Context, req Request) (*Reservation, error) {
	a, err := c.ask(ctx, "reserve", req, 0)
	switch {
	case c.fallsBack(err):
		local, err := c.fallback(req).Reserve(ctx)
		if err != nil {
			return nil, err
		}
		return &Reservation{Decision: localDecision(local.GroupDecision), client: c, local: local}, nil
	case err != nil:
		return nil, err
	}
	return &Reservation{Decision: a.decision(), client: c, ticket: a.Ticket}, nil
}

// Settle replaces the estimates with the actual costs. The name "" stands for [Request.Cost], and
// a cost that is left out stays as estimated.
//
// Only the first settlement counts, so after an error it is safe to call again. Settling a refusal
// does nothing. Work that was cancelled still has a cost, so Settle outlives ctx.
func (r *Reservation) Settle(ctx context.Context, actual map[string]int64) error {
	if cost, given := actual[r.client.config.FallbackCost]; given && r.local != nil {
		return r.local.Settle(ctx, cost)
	}
	if r.ticket == "" {
		return nil
	}
	body := settlement{Ticket: r.ticket, Costs: map[string]int64{}}
	for name, cost := range actual {
		if name == "" {
			body.Cost = &cost
		} else {
			body.Costs[name] = cost
		}
	}
	return r.client.tell(ctx, "settle", body)
}

// Slot is a decision that holds a place under the concurrency rules until it is released.
type Slot struct {
	Decision
	client *Client
	token  string
}

// Acquire is [Client.Check] for work whose end the server needs to hear of. Unless it is released,
// the slot expires after ttl, which is at most an hour and 30 s if 0. The fallback holds no slots:
// it applies its rate limit.
func (c *Client) Acquire(ctx context.Context, req Request, ttl time.Duration) (*Slot, error) {
	a, err := c.ask(ctx, "acquire", req, ttl)
	switch {
	case c.fallsBack(err):
		d, err := c.fallback(req).Allow(ctx)
		if err != nil {
			return nil, err
		}
		return &Slot{Decision: localDecision(d)}, nil
	case err != nil:
		return nil, err
	}
	return &Slot{a.decision(), c, a.Slot}, nil
}

// Release frees the slot. status is the HTTP status that the work ended with, for breakers and
// refund_on, or 0. It outlives ctx, is safe to call again, and does nothing after a refusal.
func (s *Slot) Release(ctx context.Context, status int) error {
	if s.token == "" {
		return nil
	}
	return s.client.tell(ctx, "release", release{s.token, status})
}
