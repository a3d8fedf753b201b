package policy_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/diskstore"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/policy"
)

const oneADay = `rules: [{name: monthly, key: [tenant], limit: 31/month, renews: since, usage: true, plans: {free: unlimited, tiny: 1/month}}]`

func sleepUntil(t *testing.T, day string) { time.Sleep(time.Until(midnight(t, day).Add(time.Hour))) }

func TestAShortMonthIsProrated(t *testing.T) {
	g, now := simulate(t, strings.Replace(oneADay, "usage: true", "overage: 100%", 1))
	*now = midnight(t, "2028-01-10")
	g.passes(62, 70, with("tenant=acme"))
	g.passes(1, 1, with("tenant=bolt"))
	acme := with("tenant=acme", "since=2027-07-20")
	*now = midnight(t, "2028-02-01")
	equal(t, "what a peek finds", g.remaining(acme), 19)
	state, err := g.Inspect(t.Context(), "monthly", "acme")
	must(t, err)
	equal(t, "the limit for a key alone, whose date is not known", state.Limits[0].Limit, 31)

	large := acme
	large.Cost = 50
	equal(t, "the wait of a cost that fits only a whole month", g.decide(large).RetryAfter, 19*24*time.Hour)
	g.passes(38, 70, acme)
	equal(t, "the wait", g.decide(acme).RetryAfter, 19*24*time.Hour)

	tiny := with("tenant=bolt", "since=2027-07-03", "plan=tiny")
	equal(t, "the wait where nothing is left of the quota", g.decide(tiny).RetryAfter, 2*24*time.Hour)
	*now = midnight(t, "2028-02-20")
	g.passes(62, 70, acme)
}

func TestNoChoiceOfDatesEarnsQuotaOrOverlapsRows(t *testing.T) {
	for _, zone := range []string{"UTC", "America/Sao_Paulo", "Pacific/Auckland"} {
		synctest.Test(t, func(t *testing.T) {
			g, r := load(t, strings.Replace(oneADay, "usage: true", "usage: {keep: 30}, timezone: "+zone, 1)), rand.New(rand.NewPCG(1, 2))
			admitted := map[string]int{}
			for range 2 * 365 * 2 {
				time.Sleep(12 * time.Hour)
				for _, plan := range []string{"none", "free", "tiny"} {
					req := with("tenant="+plan, "plan="+plan, fmt.Sprintf("since=1999-01-%02d", 1+r.IntN(31)))
					for n := 0; n < 4 && g.decide(req).Allowed(); n++ {
						admitted[plan]++
					}
				}
			}
			ends, used := map[string]time.Time{}, map[string]int{}
			must(t, g.Usage(t.Context(), policy.UsageQuery{Rule: "monthly"}, func(u policy.Usage) error {
				if last, ok := ends[u.Key]; ok && (u.PeriodStart.Before(last) || u.Key == "free" && !u.PeriodStart.Equal(last)) {
					t.Errorf("%s: a row of %s starts at %v, and the one before ends at %v", zone, u.Key, u.PeriodStart, last)
				}
				n, err := strconv.Atoi(string(u.Used))
				ends[u.Key], used[u.Key] = u.PeriodEnd, used[u.Key]+n
				return err
			}))
			equal(t, "the use of all rows", fmt.Sprint(used), fmt.Sprint(admitted))
			// Two years touch 26 months at most.
			if n := admitted["none"]; n > 26*31 || n < 22*31 || admitted["tiny"] > 26 {
				t.Errorf("%s: admitted %v", zone, admitted)
			}
		})
	}
}

func TestAnEditThatAddsOrRemovesRenewsEarnsNoQuota(t *testing.T) {
	plain := strings.Replace(oneADay, "renews: since, ", "", 1)
	synctest.Test(t, func(t *testing.T) {
		g, acme := load(t, plain), with("tenant=acme", "since=1999-07-20")
		g.passes(31, 40, acme)
		g.reload(oneADay)
		sleepUntil(t, "2000-02-01")
		g.passes(19, 40, acme)
		g.reload(plain)
		g.passes(0, 1, acme)
		sleepUntil(t, "2000-02-20")
		g.passes(10, 40, acme)
	})
}

func TestAWindowFromBeforeTheRuleKeptMonthsIsTheKeysMonth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, acme := load(t, `rules: [{name: monthly, key: [tenant], limit: 31/month}]`), with("tenant=acme", "since=1999-07-20")
		g.passes(31, 40, acme)
		g.reload(oneADay)
		g.passes(0, 1, acme)
		sleepUntil(t, "2000-02-01")
		g.passes(19, 40, acme)
	})
}

func TestAKeysLastMonthOutlastsARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		run := func(want int, req policy.Request) {
			state, err := diskstore.Open(dir)
			must(t, err)
			g := load(t, oneADay, policy.WithStore(state))
			g.passes(want, 40, req)
			must(t, errors.Join(g.Close(), state.Close()))
		}
		run(31, with("tenant=acme"))
		sleepUntil(t, "2000-02-01")
		run(19, with("tenant=acme", "since=1999-07-20"))
		run(0, with("tenant=acme"))
	})
}

func TestNodesAgreeOnAShortMonth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newFleet()
		start := func() gate { return load(t, oneADay, policy.WithStore(shared)) }
		a, b, moved := start(), start(), with("tenant=acme", "since=1999-07-20")
		a.passes(1, 1, with("tenant=acme"))
		sleepUntil(t, "2000-02-01")
		b.passes(10, 10, moved)
		a.passes(5, 5, with("tenant=acme"))
		before := shared.calls.Load()
		a.passes(1, 1, moved)
		equal(t, "calls for a key whose month the node knows", shared.calls.Load()-before, 1)
		start().passes(3, 9, with("tenant=acme", "since=1999-07-02"))

		sleepUntil(t, "2000-02-20")
		shared.down.Store(true)
		equal(t, "the limit while the store fails", a.decide(with("tenant=acme")).Limits[0].Limit, 10)
	})
}

func TestAStoreWhoseClockIsOffOpensTheSameShortMonth(t *testing.T) {
	for _, off := range []time.Duration{-2 * time.Second, 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			shared := newFleet()
			shared.Clock = func() time.Time { return time.Now().Add(off) }
			g, moved := load(t, oneADay, policy.WithStore(shared)), with("tenant=acme", "since=1999-07-20")
			sleepUntil(t, "2000-01-05")
			g.passes(31, 31, with("tenant=acme"))
			time.Sleep(time.Until(midnight(t, "2000-02-01").Add(-off / 2)))
			g.decide(moved)
			time.Sleep(time.Hour)
			for g.decide(moved).Allowed() {
				continue
			}
			if rows := g.rows(policy.UsageQuery{Rule: "monthly"}); len(rows) != 2 || rows[0] != "acme Feb1-Feb20 19/19+0" {
				t.Errorf("with the store %v ahead, usage is %q", off, rows)
			}
		})
	}
}

func TestAnUnlimitedKeyKeepsItsMonthOnRedis(t *testing.T) {
	server := redistest.Start(t)
	a, b := billingNode(t, server.Client(), oneADay), billingNode(t, server.Client(), oneADay)
	for i, g := range []gate{a, b, a} {
		g.passes(1, 1, with("tenant=acme", "plan=free", "since="+inDays(9-i).Format(time.DateOnly)))
	}
	q := policy.UsageQuery{Rule: "monthly"}
	b.rows(q) // so that its usage is stored
	if rows, want := a.rows(q), inDays(9).Format("-Jan2")+" 3/none+0"; len(rows) != 1 || !strings.HasSuffix(rows[0], want) {
		t.Errorf("usage is %q, want one row that ends in %q", rows, want)
	}
}

func TestARefusedRequestStoresNoMonthForAnInventedKey(t *testing.T) {
	for name, file := range map[string]string{
		"by another rule": strings.Replace(oneADay, "[{", "[{name: everyone, limit: 1/week}, {", 1),
		"by a limit of 0": strings.Replace(oneADay, "31/month", "0/month", 1),
	} {
		t.Run(name, func(t *testing.T) {
			client := redistest.Start(t).Client()
			g := billingNode(t, client, file)
			g.passes(1, 1, with("tenant=acme", "plan=tiny"))
			g.rows(policy.UsageQuery{Rule: "monthly"}) // so that its usage is stored
			before := client.DBSize(t.Context()).Val()
			for i := range 200 {
				g.passes(0, 1, with(fmt.Sprint("tenant=", i)))
				g.passes(0, 1, with(fmt.Sprint("tenant=", i), "since=1999-07-20"))
			}
			if added := client.DBSize(t.Context()).Val() - before; added > 100 { // replies are kept for a moment too
				t.Errorf("200 refused keys added %d to Redis", added)
			}
		})
	}
}

func TestAKeyThatWasSpentBeforeTheRuleKeptMonthsGetsAShortOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := load(t, `rules: [{name: monthly, key: [tenant], limit: 31/month}]`)
		g.passes(31, 31, with("tenant=acme"))
		g.reload(oneADay)
		g.passes(0, 1, with("tenant=acme"))
		sleepUntil(t, "2000-02-01")
		g.passes(19, 40, with("tenant=acme", "since=1999-07-20"))
	})
}

func TestAShortMonthsOverageGoesByItsLimit(t *testing.T) {
	// February 1 to 20 has 19 of 31 days.
	for terms, want := range map[string]int{"3/month, overage: 500%": 6, "1/month, overage: 500%": 0, "1/month, overage: unlimited": 20} {
		g, now := simulate(t, "rules: [{name: monthly, key: [tenant], renews: since, limit: "+terms+"}]")
		*now = midnight(t, "2028-01-10")
		g.passes(1, 1, with("tenant=acme"))
		*now = midnight(t, "2028-02-01")
		g.passes(want, 20, with("tenant=acme", "since=2027-07-20"))
	}
}

func TestAMonthTakenForWholeInAnOutageIsShortAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, moved := newFleet(), with("tenant=acme", "since=1999-07-20")
		load(t, oneADay, policy.WithStore(shared)).passes(1, 1, with("tenant=acme"))
		sleepUntil(t, "2000-02-01")
		g := load(t, oneADay, policy.WithStore(shared))
		shared.down.Store(true)
		equal(t, "the limit while the store fails", g.decide(moved).Limits[0].Limit, 31)
		shared.down.Store(false)
		equal(t, "the limit afterwards", g.decide(moved).Limits[0].Limit, 19)
		// This store shares no usage, so the export has no January by which to tell where the row starts.
		if rows := g.rows(policy.UsageQuery{Rule: "monthly"}); len(rows) != 1 || !strings.HasSuffix(rows[0], "-Feb20 2/19+0") {
			t.Errorf("usage is %q", rows)
		}
	})
}
