package policy_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/policy"
	"github.com/tidegate/tidegate/redisstore"
)

func billingNode(t *testing.T, client redis.UniversalClient, file string) gate {
	t.Helper()
	s, err := redisstore.New(client, redisstore.WithTimeout(10*time.Second))
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return load(t, file, policy.WithStore(s))
}

// inDays returns midnight UTC some days from now.
func inDays(days int) time.Time { return time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, days) }

func TestOwnMonthsOnRedis(t *testing.T) {
	for _, leased := range []bool{false, true} {
		server := redistest.Start(t)
		file := fmt.Sprintf(`rules: [{name: m, key: [header.X-Api-Key], limit: 200/month, overage: 1%%, renews: since, usage: true, lease: %v}]`, leased)
		g, renewal := billingNode(t, server.Client(), file), inDays(9)
		asking := func(since time.Time) policy.Request {
			return with("header.X-Api-Key=top-secret", "since="+since.Format(time.DateOnly))
		}
		g.passes(100, 100, asking(renewal))
		g.passes(102, 110, asking(inDays(3)))
		if off := time.Until(renewal) - g.decide(asking(inDays(3))).RetryAfter; off.Abs() > time.Minute && !leased {
			t.Errorf("the time to retry at is %v from the renewal", off)
		}
		rows := g.rows(policy.UsageQuery{Rule: "m", Key: "top-secret"})
		if want := renewal.Format("-Jan2") + " 202/200+2"; len(rows) != 1 || !strings.HasSuffix(rows[0], want) {
			t.Errorf("leased %v: usage is %q, want one row that ends in %q", leased, rows, want)
		}
		server.Do("CONFIG", "SET", "rdbcompression", "no")
		for _, key := range server.Do("KEYS", "*").([]any) {
			if stored := fmt.Sprint(key, server.Do("DUMP", key)); strings.Contains(stored, "top-secret") {
				t.Errorf("a credential is readable in %q", stored)
			}
		}
	}
}

func TestATicketSettledOnAnotherNodeCorrectsUsageOnce(t *testing.T) {
	const file = `rules: [{name: m, key: [tenant], limit: 1000/month, cost: tokens, renews: since, usage: true, plans: {free: unlimited}}]`
	server := redistest.Start(t)
	a, b := billingNode(t, server.Client(), file), billingNode(t, server.Client(), file)
	for _, plan := range []string{"none", "free"} {
		req := with("tenant="+plan, "plan="+plan, "since="+inDays(9).Format(time.DateOnly))
		req.Costs = []policy.Cost{{Name: "tokens", Amount: 500}}
		ticket, err := a.Reserve(t.Context(), &req, new(policy.Decision))
		must(t, err)
		for _, g := range []gate{b, a, b} {
			_, err := g.Settle(t.Context(), ticket, policy.Cost{Name: "tokens", Amount: 120})
			must(t, err)
		}
		q := policy.UsageQuery{Rule: "m", Key: plan}
		b.rows(q) // so that the correction is stored
		if rows := a.rows(q); len(rows) != 1 || !strings.Contains(rows[0], inDays(9).Format("-Jan2")+" 120/") {
			t.Errorf("plan %s: usage is %q, want 120", plan, rows)
		}
	}
}

const billedTokens = `rules: [{name: m, key: [user], limit: 1000/month, cost: tokens, usage: true}]`

// isBilled checks the one row, once every node has stored its usage.
func isBilled(t *testing.T, want string, nodes ...gate) {
	t.Helper()
	q := policy.UsageQuery{Rule: "m"}
	for _, g := range nodes {
		redistest.Eventually(t, "the usage is stored", func() bool { return g.Usage(t.Context(), q, func(policy.Usage) error { return nil }) == nil })
	}
	if rows := nodes[0].rows(q); len(rows) != 1 || !strings.HasSuffix(rows[0], want) {
		t.Errorf("usage is %q, want %q", rows, want)
	}
}

func TestASettlementInDoubtIsBilledOnce(t *testing.T) {
	for _, fault := range []string{"answer lost", "never sent"} {
		for retry, name := range []string{"on the same node", "on another", "never"} {
			t.Run(fault+", tried again "+name, func(t *testing.T) {
				t.Parallel()
				server := redistest.Start(t)
				relay := redistest.StartRelay(t, server.Addr)
				nodes := []gate{billingNode(t, relay.Client(), billedTokens), billingNode(t, server.Client(), billedTokens)}
				ticket := nodes[1].reserve(500)
				nodes[0].remaining(with("user=b")) // so that Redis has the script

				if relay.DropReplies("reply:"); fault == "never sent" {
					relay.Redirect("")
					relay.Cut()
				}
				_, err := nodes[0].Settle(t.Context(), ticket, tokens(120))
				equal(t, "the store failed", errors.Is(err, policy.ErrStoreFailed), true)
				equal(t, "Redis has settled it", nodes[1].remaining(with("user=a\xff")) == 880, fault == "answer lost")
				relay.DropReplies("")
				relay.Redirect(server.Addr)

				if retry < len(nodes) {
					redistest.Eventually(t, "the ticket is settled", func() bool {
						_, err := nodes[retry].Settle(t.Context(), ticket, tokens(120))
						return err == nil
					})
				}
				isBilled(t, " 120/1000+0", nodes...)
			})
		}
	}
}

func TestARepeatWithOtherCostsLeavesTheBill(t *testing.T) {
	server := redistest.Start(t)
	a, b := billingNode(t, server.Client(), billedTokens), billingNode(t, server.Client(), billedTokens)
	ticket := a.reserve(500)
	equal(t, "settled, and again", [2]bool{a.settle(ticket, 120), b.settle(ticket, 0)}, [2]bool{true, false})
	isBilled(t, " 120/1000+0", b, a)
}

func TestATicketFromAnOutageIsBilledRightlyOnAnyNode(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr)
	a, b := billingNode(t, relay.Client(), billedTokens), billingNode(t, server.Client(), billedTokens)
	relay.Redirect("")
	relay.Cut()
	elsewhere, twice := a.reserve(100), a.reserve(100)
	equal(t, "settled", [3]bool{b.settle(elsewhere, 1), b.settle(twice, 20), a.settle(twice, 20)}, [3]bool{false, false, true})
	relay.Redirect(server.Addr)
	isBilled(t, " 21/1000+0", a, b)
}
