package policy_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidegate/tidegate/policy"
)

const budget = `
rules:
  - {name: tokens, key: user, limit: 10000/day, algorithm: fixed-window, cost: tokens}
  - {name: calls, limit: 100/day}
`

func tokens(n int64) policy.Cost { return policy.Cost{Name: "tokens", Amount: n} }

func (g gate) reserve(estimate int64) string {
	g.t.Helper()
	req := with("user=a\xff")
	req.Costs = []policy.Cost{tokens(estimate)}
	ticket, err := g.Reserve(g.t.Context(), &req, new(policy.Decision))
	must(g.t, err)
	return ticket
}

func (g gate) settle(ticket string, actual int64) bool {
	settled, err := g.Settle(g.t.Context(), ticket, tokens(actual))
	if err != nil {
		g.t.Error(err)
	}
	return settled
}

func TestATicketIsSettledOnceOnAnyNode(t *testing.T) {
	s := newFleet()
	s.Clock = func() time.Time { return time.Date(2020, time.January, 1, 12, 0, 0, 0, time.UTC) }
	nodes := []gate{load(t, budget, policy.WithStore(s)), load(t, budget, policy.WithStore(s))}
	ticket := nodes[0].reserve(4000)

	s.down.Store(true)
	_, err := nodes[1].Settle(t.Context(), ticket, tokens(1000))
	equal(t, "while the store is down", errors.Is(err, policy.ErrStoreFailed), true)
	s.down.Store(false)

	var settled atomic.Int64
	var retries sync.WaitGroup
	for i := range 20 {
		retries.Go(func() {
			if nodes[i%2].settle(ticket, 1000) {
				settled.Add(1)
			}
		})
	}
	retries.Wait()
	equal(t, "settled", settled.Load(), 1)
	equal(t, "remaining", nodes[0].remaining(with("user=a\xff")), 9000)
}

func TestWhatANodeReservedFromItsShareItSettlesThere(t *testing.T) {
	s := newFleet()
	s.down.Store(true)
	file := strings.Replace(budget, ", algorithm: fixed-window", "", 1)
	own, other := load(t, file, policy.WithStore(s)), load(t, file, policy.WithStore(s))
	ticket := own.reserve(4000)
	other.reserve(4000)
	equal(t, "settled by another, by its own, and again", [3]bool{other.settle(ticket, 10), own.settle(ticket, 10), own.settle(ticket, 0)}, [3]bool{false, true, false})
	equal(t, "its own share", own.remaining(with("user=a\xff")), 9990)
	equal(t, "the other's share", other.remaining(with("user=a\xff")), 6000)
}

func TestACostThatWasNotReservedLeavesTheTicketOpen(t *testing.T) {
	g, _ := simulate(t, budget)
	ticket := g.reserve(100)
	for _, name := range []string{"", "token"} {
		_, err := g.Settle(t.Context(), ticket, policy.Cost{Name: name, Amount: 8000})
		equal(t, "a bad request", errors.Is(err, policy.ErrBadRequest) && strings.Contains(err.Error(), `"tokens"`), true)
	}
	equal(t, "settled", g.settle(ticket, 8000), true)
	equal(t, "remaining", g.remaining(with("user=a\xff")), 2000)
}

func TestSettling(t *testing.T) {
	g, clock := simulate(t, budget)
	g.settle(g.reserve(4000), 12_000)
	equal(t, "ticket when overdrawn", g.reserve(0), "")

	*clock = clock.Add(48*time.Hour - time.Second)
	ticket, stale := g.reserve(4000), g.reserve(1)
	*clock = clock.Add(time.Second)
	g.reserve(500)
	g.settle(ticket, 1000)
	equal(t, "the next window", g.remaining(with("user=a\xff")), 9500)

	*clock = clock.Add(policy.TicketLife)
	_, err := g.Settle(t.Context(), stale)
	equal(t, "expired", errors.Is(err, policy.ErrBadTicket), true)
}

func FuzzSettle(f *testing.F) {
	p, err := policy.Parse("rules.yaml", []byte(budget))
	if err != nil {
		f.Fatal(err)
	}
	ticket, _ := p.Reserve(f.Context(), &policy.Request{Cost: 9}, new(policy.Decision))
	for _, seed := range []string{ticket, ticket[:len(ticket)/2], "", "t1.e30"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, ticket string) {
		if _, err := p.Settle(t.Context(), ticket, policy.Cost{}, tokens(1)); err != nil && !errors.Is(err, policy.ErrBadTicket) {
			t.Fatal(err)
		}
	})
}
