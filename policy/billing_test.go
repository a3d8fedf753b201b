package policy_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/diskstore"
	"github.com/tidegate/tidegate/policy"
)

func midnight(t *testing.T, day string) time.Time {
	t.Helper()
	at, err := time.Parse(time.DateOnly, day)
	must(t, err)
	return at
}

// rows returns a rule's usage as lines of key, period, limit, use and overage, in order.
func (g gate) rows(q policy.UsageQuery) (rows []string) {
	g.t.Helper()
	must(g.t, g.Usage(g.t.Context(), q, func(u policy.Usage) error {
		limit := "none"
		if u.Limit != nil {
			limit = string(*u.Limit)
		}
		rows = append(rows, fmt.Sprint(u.Key, " ", u.PeriodStart.Format("Jan2"), "-", u.PeriodEnd.Format("Jan2"), " ", u.Used, "/", limit, "+", u.Overage))
		return nil
	}))
	slices.Sort(rows)
	return rows
}

func (g gate) hasUsage(rule string, want ...string) {
	g.t.Helper()
	if got := g.rows(policy.UsageQuery{Rule: rule}); !slices.Equal(got, want) {
		g.t.Errorf("usage is %q, want %q", got, want)
	}
}

const renewing = `rules: [{name: monthly, key: [tenant], limit: 3/month, renews: since, usage: true}]`

func TestAMonthFromJanuary31IsClampedEachTime(t *testing.T) {
	g, now := simulate(t, renewing)
	*now = midnight(t, "2028-01-31").Add(time.Hour)
	acme := with("tenant=acme", "since=2025-01-31")
	for _, renewal := range []string{"2028-02-29", "2028-03-31", "2028-04-30", "2028-05-31"} {
		g.passes(3, 4, acme)
		wait := g.decide(acme).RetryAfter
		equal(t, "the time to retry at", now.Add(wait).UTC(), midnight(t, renewal))
		*now = now.Add(wait - 1)
		g.passes(0, 1, acme)
		*now = now.Add(1)
	}
}

func TestADateIsReadInTheRulesZone(t *testing.T) {
	g, now := simulate(t, `rules: [{name: m, key: [tenant], limit: 1/month, timezone: Asia/Tokyo, renews: since}]`)
	*now = midnight(t, "2028-03-01")
	for since, want := range map[string]string{
		"2025-06-09T20:00:00Z": "2028-03-09", "2025-06-09": "2028-03-08", "": "2028-03-31", "soon": "2028-03-31",
	} {
		d := g.decide(with("tenant=t"+since, "since="+since))
		equal(t, "the renewal for "+since, now.Add(d.Limits[0].ResetAfter).UTC(), midnight(t, want).Add(15*time.Hour))
	}
}

func TestANewDateEarnsNoQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which starts on January 1
		g := load(t, renewing)
		time.Sleep(time.Hour)
		g.passes(1, 1, with("tenant=acme"))
		g.passes(1, 1, with("tenant=acme", "since=1999-05-02"))
		g.passes(1, 3, with("tenant=acme", "since=1999-05-20"))
		g.passes(2, 2, with("tenant=bolt", "since=1999-05-31"))
		g.passes(1, 3, with("tenant=bolt"))
		g.hasUsage("monthly", "acme Jan1-Feb1 3/3+0", "bolt Dec31-Jan31 3/3+0")

		state, err := g.Inspect(t.Context(), "monthly", "bolt")
		must(t, err)
		equal(t, "what an operator sees", state.Limits[0].RetryAfter, time.Until(midnight(t, "2000-01-31")))
		must(t, g.Reset(t.Context(), "monthly", "bolt"))
		g.passes(3, 4, with("tenant=bolt", "since=1999-05-31"))
	})
}

func TestACustomerHasOneMonthHoweverItIsKnown(t *testing.T) {
	now := midnight(t, "2028-01-10")
	p, err := policy.Load(inFolder(t, "rules.yaml", `
tables: {customers: {file: c.csv, by: header.X-Key}}
attributes: {tenant: [org, customers.tenant]}
rules: [{name: m, key: tenant, limit: 3/month, renews: customers.since}]`,
		"c.csv", "key,tenant,since\nk0,acme,\nk1,acme,2027-03-15\nk2,bolt,2027-03-11\n"), policy.WithClock(func() time.Time { return now }))
	must(t, err)
	for attrs, day := range map[string]int{
		"header.X-Key=k1": 15, "header.X-Key=k0": 15, "org=acme": 15, "org=acme header.X-Key=k2": 15,
		"org=other header.X-Key=k2": 1, "org=acme customers.since=2027-03-20": 20,
	} {
		now = now.AddDate(1, 0, 0) // so that it opens a month
		d := gate{p, t}.decide(with(strings.Fields(attrs)...))
		equal(t, "the day for "+attrs, now.Add(d.Limits[0].ResetAfter).Day(), day)
	}
}

func TestTheRowsOfAKeyWhoseDateChangesDoNotOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := load(t, oneADay)
		send := func(day, since string) {
			time.Sleep(time.Until(midnight(t, day).Add(time.Hour)))
			g.passes(1, 1, with("tenant=acme", "since="+since))
		}
		send("2000-01-05", "")
		send("2000-02-02", "1999-07-20")
		g.passes(1, 1, with("tenant=bolt", "since=1999-07-20"))
		send("2000-02-21", "")
		send("2000-03-02", "")
		g.hasUsage("monthly", "acme Feb1-Feb20 1/19+0", "acme Feb20-Mar1 1/10+0", "acme Jan1-Feb1 1/31+0", "acme Mar1-Apr1 1/31+0", "bolt Jan20-Feb20 1/31+0")
		alone := g.rows(policy.UsageQuery{Rule: "monthly", Key: "acme", After: midnight(t, "2000-02-01"), Until: midnight(t, "2000-02-20")})
		equal(t, "one row by itself", fmt.Sprint(alone), "[acme Feb1-Feb20 1/19+0]")
	})
}

func TestOwnMonthsAndUsageOutlastARestart(t *testing.T) {
	dir, acme := t.TempDir(), with("tenant=acme", "since=2020-01-17")
	for run, want := range []int{2, 1} {
		state, err := diskstore.Open(dir)
		must(t, err)
		g := load(t, renewing, policy.WithStore(state))
		g.passes(want, 2, acme)
		equal(t, "the day of renewal", time.Now().Add(g.decide(policy.Request{Attrs: acme.Attrs, Mode: policy.Peek}).Limits[0].ResetAfter+time.Hour).UTC().Day(), 17)
		if run == 1 {
			equal(t, "the use of both runs", strings.HasSuffix(strings.Join(g.rows(policy.UsageQuery{Rule: "monthly"}), ""), "17 3/3+0"), true)
		}
		must(t, errors.Join(g.Close(), state.Close()))
	}
}

func TestOverageIsAdmittedAndToldApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := load(t, `rules: [{name: m, key: [tenant], limit: 4/month, overage: 50%, usage: true, plans: {pro: 11/month, free: unlimited}}]`)
		for _, want := range [][2]int64{{3, 0}, {2, 0}, {1, 0}, {0, 0}, {0, 1}, {0, 2}} {
			d := g.decide(with("tenant=acme"))
			s := &d.Limits[0]
			used, _ := g.Used(t.Context(), s)
			equal(t, "allowed, limit, remaining, overage and used", fmt.Sprint(d.Allowed(), s.Limit, s.Remaining, s.Overage, used),
				fmt.Sprint(true, 4, want[0], want[1], 4-want[0]+want[1]))
		}
		g.passes(0, 1, with("tenant=acme"))
		g.passes(16, 20, with("tenant=bolt", "plan=pro"))
		g.passes(20, 20, with("tenant=cask", "plan=free"))
		g.hasUsage("m", "acme Jan1-Feb1 6/4+2", "bolt Jan1-Feb1 16/11+5", "cask Jan1-Feb1 20/none+0")

		peek := with("tenant=cask", "plan=free")
		peek.Mode = policy.Peek
		used, known := g.Used(t.Context(), &g.decide(peek).Limits[0])
		equal(t, "an unlimited plan's use", fmt.Sprint(used, known), "20 true")
		g.reload(`rules: [{name: m, key: [tenant], limit: 4/month, overage: unlimited, usage: true}]`)
		g.passes(100, 100, with("tenant=acme"))
		equal(t, "after a reload", g.rows(policy.UsageQuery{Rule: "m", Key: "acme"})[0], "acme Jan1-Feb1 106/4+102")
	})
}

func TestUsageIsWhatWasLetThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := load(t, `rules:
  - {name: rate, key: [tenant], limit: 5/min, usage: true}
  - {name: trial, key: [tenant], limit: 2/day, shadow: true, usage: true}
  - {name: paid, key: [tenant], limit: 100/week, refund_on: 5xx, usage: true}`)
		g.decide(with("tenant=acme")).Done(policy.Result{Status: http.StatusBadGateway})
		g.passes(4, 9, with("tenant=acme"))
		g.remaining(with("tenant=bolt"))
		g.hasUsage("rate", "acme Jan1-Feb1 5/none+0")
		g.hasUsage("trial", "acme Jan1-Jan2 5/2+3")
		g.hasUsage("paid", "acme Dec27-Jan3 4/100+0")

		late := with("tenant=acme")
		late.Mode, late.Cost = policy.Record, 3
		g.passes(0, 1, late)
		g.hasUsage("paid", "acme Dec27-Jan3 7/100+0")
		late.Mode, late.Cost = policy.Refund, 50
		g.decide(late)
		g.hasUsage("paid", "acme Dec27-Jan3 0/100+0")
		g.passes(1, 1, with("tenant=acme"))
		g.hasUsage("paid", "acme Dec27-Jan3 1/100+0")
	})
}

func TestASettlementIsBookedToThePeriodOfItsCharge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(24*time.Hour - time.Minute)
		g := load(t, `rules: [{name: spend, key: [team, model], limit: $50/day, usage: true, plans: {free: unlimited}}]`)
		var tickets []string
		for _, req := range []policy.Request{with("team=a", "model=x|y"), with("team=b", "model=z", "plan=free")} {
			req.Costs = []policy.Cost{{Name: "usd", Amount: 2_000_000}}
			ticket, err := g.Reserve(t.Context(), &req, new(policy.Decision))
			must(t, err)
			tickets = append(tickets, ticket, ticket)
		}
		time.Sleep(2 * time.Minute)
		for _, ticket := range tickets {
			_, err := g.Settle(t.Context(), ticket, policy.Cost{Name: "usd", Amount: 125})
			must(t, err)
		}
		req := with("team=b", "model=z", "plan=free")
		req.Costs, req.Estimated = []policy.Cost{{Name: "usd"}}, true
		g.decide(req).Done(policy.Result{Costs: []policy.Cost{{Name: "usd", Amount: 1_500_000}}})
		g.hasUsage("spend", `a|x\|y Jan1-Jan2 0.000125/50+0`, "b|z Jan1-Jan2 0.000125/none+0", "b|z Jan2-Jan3 1.50/none+0")

		equal(t, "rows that are current", len(g.rows(policy.UsageQuery{Rule: "spend", After: midnight(t, "2000-01-02")})), 1)
		equal(t, "rows that have ended", len(g.rows(policy.UsageQuery{Rule: "spend", Until: midnight(t, "2000-01-02")})), 2)
	})
}

func TestACredentialIsKeptOnlyAsItsHash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := load(t, `rules:
  - {name: hashed, key: [header.Authorization, model], limit: 9/month, usage: true}
  - {name: own, key: [api_key], limit: 9/month, usage: true}
  - {name: named, key: [header.X-Tenant], limit: 9/month, usage: {hash: false}}`)
		g.decide(with("header.Authorization=bearer k1", "api_key=k1", "model=small", "header.X-Tenant=acme"))
		name := fmt.Sprintf("sha256:%x|small", sha256.Sum256([]byte("k1")))
		g.hasUsage("hashed", name+" Jan1-Feb1 1/9+0")
		g.hasUsage("own", strings.TrimSuffix(name, "|small")+" Jan1-Feb1 1/9+0")
		g.hasUsage("named", "acme Jan1-Feb1 1/9+0")
		for _, typed := range []string{"Bearer k1|small", "k1|small", name} {
			equal(t, "rows for "+typed, len(g.rows(policy.UsageQuery{Rule: "hashed", Key: typed})), 1)
		}
	})
}

func TestBillingFieldsThatCannotWorkAreRefused(t *testing.T) {
	rule := func(fields string) string { return "rules: [{name: m, key: [tenant], " + fields + "}]\n" }
	for file, want := range map[string]string{
		rule("limit: 9/month, renews: header.X-Since"):                                         "could choose when its quota renews",
		rule("limit: 9/month, renews: since") + "attributes: {since: [paid_on, query.since]}":  "the client writes query.since",
		rule("limit: 9/month, renews: body.since"):                                             "the client writes body.since",
		rule("limit: 9/day, renews: since"):                                                    "each calendar month",
		rule("limit: 9/min, overage: 10%"):                                                     "each calendar day, week or month",
		rule("limit: 9/day, overage: 10"):                                                      "not a whole percentage",
		rule("limit: 9/day, notify: [0.8]"):                                                    "not a whole percentage",
		rule("limit: 9/day, notify: 80%, usage: false"):                                        "usage cannot be off",
		rule("concurrency: 2, usage: true"):                                                    "usage needs a limit",
		rule("limit: 9/day") + "webhook: {url: 'http://127.0.0.1:1', secret: whsec_AAAA}":      "keep it out of the rules file",
		rule("limit: 9/day") + "webhook: {url: 'http://127.0.0.1:1', secret_env: NO_SUCH_ONE}": "holds no secret",
		rule("limit: 9/day") + "webhook: {url: example, secret_env: X}":                        "must start with https://",
	} {
		if _, err := policy.Parse("rules.yaml", []byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v, want %q", file, err, want)
		}
	}
}

func TestAnOverrideAndAnEditKeepTheKeysOwnMonth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, acme := load(t, `rules: [{name: m, key: [tenant], limit: 4/week}]`), with("tenant=acme", "since=1999-03-20")
		g.passes(3, 3, acme)
		g.reload(`rules: [{name: m, key: [tenant], limit: 4/month, overage: 50%, renews: since, usage: true}]`)
		g.passes(3, 9, acme)
		must(t, g.SetOverride(t.Context(), policy.Override{Rule: "m", Key: "acme", Limit: "10/month"}))
		g.passes(9, 20, acme)
		equal(t, "the wait", g.decide(acme).RetryAfter, time.Until(midnight(t, "2000-01-20")))
		g.hasUsage("m", "acme Dec20-Jan20 12/10+2")
	})
}
