package policy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/policy"
)

func TestRulesApplyAllOrNone(t *testing.T) {
	user, org := "{name: user, key: user, limit: 5/hour}", "{name: org, key: org, limit: 10/hour}"
	for _, rules := range []string{user + "," + org, org + "," + user} {
		g := load(t, "rules: ["+rules+"]")
		g.passes(5, 8, with("org=o", "user=a"))
		g.passes(5, 5, with("org=o", "user=b"))
		g.passes(0, 1, with("org=o", "user=c"))
	}
}

func TestADecisionReportsEachRule(t *testing.T) {
	g, _ := simulate(t, `
rules:
  - {name: second, limit: 1/s}
  - {name: roomy, limit: 100/min}
  - {name: slow, limit: 1/40s, fallback: {body: later}}
`)
	equal(t, "tightest when allowed", g.decide(with()).Tightest().Rule.Name, "second")
	d := g.decide(with())
	equal(t, "status", d.Outcome.HTTPStatus(), http.StatusTooManyRequests)
	equal(t, "retry after", d.RetryAfter, 40*time.Second)
	equal(t, "tightest", d.Tightest().Rule.Name, "slow")
	equal(t, "fallback", fmt.Sprint(d.Fallback.Status, d.Fallback.Body), "200later")
	roomy := d.Limits[1]
	equal(t, "roomy", fmt.Sprint(roomy.Limit, roomy.Window, roomy.Remaining, roomy.ResetAfter, roomy.Refused()), "100 1m0s 99 600ms false")
}

func TestARuleWithAQueueChargesNothingForACallerWhoHasLeft(t *testing.T) {
	g, _ := simulate(t, "rules: [{name: queued, limit: 1/s, queue: {size: 5, wait: 2s}}]")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := g.Decide(ctx, new(policy.Request), new(policy.Decision)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	for _, want := range []time.Duration{0, time.Second} {
		var d policy.Decision
		must(t, g.Book(t.Context(), new(policy.Request), &d))
		equal(t, "delay", d.Delay, want)
	}
}

func TestCosts(t *testing.T) {
	g := load(t, `
rules:
  - {name: plain, limit: 100/hour}
  - {name: own, limit: 100/hour, cost: 5}
  - {name: named, limit: 10k/day, cost: tokens}
`)
	left := func(req policy.Request) string {
		d := g.decide(req)
		return fmt.Sprint(d.Limits[0].Remaining, d.Limits[1].Remaining, d.Limits[2].Remaining)
	}
	tokens := []policy.Cost{{Name: "bytes", Amount: 9}, {Name: "tokens", Amount: 4000}}
	equal(t, "left", left(policy.Request{}), "99 95 10000")
	equal(t, "left", left(policy.Request{Cost: 9, Costs: tokens}), "90 90 6000")
	equal(t, "left", left(policy.Request{Free: true, Costs: tokens}), "90 85 2000")
	g.meets(policy.Request{CostsOnly: true, Costs: tokens}, "named")
}

func TestBadRequestsChargeNothing(t *testing.T) {
	g := load(t, "rules: [{name: all, limit: 1000/day}, {name: user, key: user, limit: 10/day}]")
	for _, c := range []struct {
		req  policy.Request
		want error
	}{
		{policy.Request{Cost: -1}, policy.ErrInvalidCost},
		{policy.Request{Costs: []policy.Cost{{Name: "x", Amount: 1 << 62}}}, policy.ErrInvalidCost},
		{policy.Request{Cost: 11}, policy.ErrNeverFits},
		{policy.Request{Attrs: make([]policy.Attr, policy.MaxAttributes+1)}, policy.ErrTooLarge},
		{with("user=" + strings.Repeat("x", policy.MaxKeyBytes+1)), policy.ErrTooLarge},
		{with("IP=nowhere"), policy.ErrBadRequest},
	} {
		if err := g.Decide(t.Context(), &c.req, new(policy.Decision)); !errors.Is(err, c.want) || !errors.Is(err, policy.ErrBadRequest) {
			t.Errorf("got %v, want %v", err, c.want)
		}
	}
	err := g.DecideAll(t.Context(), make([]policy.Request, 50), new(policy.Decision))
	equal(t, "100 limits are too many", errors.Is(err, policy.ErrTooLarge), true)
	equal(t, "remaining", g.remaining(with()), 1000)
}

func TestShadowAffectsNothing(t *testing.T) {
	const strict = "{name: strict, key: user, limit: 1/hour, concurrency: 1, ban: 1h, queue: {wait: 5h}"
	for name, g := range map[string]gate{
		"rule":   load(t, "rules: ["+strict+", shadow: true}]"),
		"file":   load(t, "shadow: true\nrules: ["+strict+"}]"),
		"option": load(t, "rules: ["+strict+"}]", policy.WithShadow()),
	} {
		g.passes(10, 10, with("user=a"))
		req := with("user=a")
		req.Cost = 2 // can never fit
		d := g.decide(req)
		equal(t, name, fmt.Sprint(d.Outcome, d.RetryAfter, d.Delay, d.Limits[0].Reason, d.Tightest(), g.Bans()), "allowed 0s 0s limited <nil> []")
	}
}

func TestLists(t *testing.T) {
	g := load(t, `
allow: [10.0.0.0/8, {user: [ops, "bot-*"]}]
deny: [10.6.6.6, "2001:db8::/32", {header.X-Api-Key: leaked}]
rules: [{name: shut, limit: 0/s}]
`)
	for attrs, want := range map[string]policy.Outcome{
		"ip=10.1.2.3": policy.Allowed, "user=ops": policy.Allowed, "user=bot-7": policy.Allowed,
		"ip=192.0.2.1": policy.Limited, "user=opsy": policy.Limited,
		"ip=::ffff:10.6.6.6": policy.Denied, "ip=2001:db8::9": policy.Denied, "ip=10.1.2.3 header.x-api-key=leaked": policy.Denied,
	} {
		equal(t, attrs, g.decide(with(strings.Fields(attrs)...)).Outcome, want)
	}
}

func TestCalendarQuotas(t *testing.T) {
	g, clock := simulate(t, `
rules:
  - {name: day, match: {per: day}, limit: 1/day, timezone: Europe/Berlin}
  - {name: month, match: {per: month}, limit: 3/month}
  - {name: second, match: {per: month}, limit: 1/s}
`)
	*clock = time.Date(2027, time.March, 27, 23, 0, 0, 0, time.UTC) // Berlin's short day begins
	g.passes(1, 2, with("per=day"))
	equal(t, "until midnight", g.decide(with("per=day")).RetryAfter, 23*time.Hour)
	for range 3 {
		g.passes(1, 50, with("per=month"))
		*clock = clock.Add(time.Second)
	}
	equal(t, "until April", clock.Add(g.decide(with("per=month")).RetryAfter), time.Date(2027, time.April, 1, 0, 0, 0, 0, time.UTC))
}

func TestModes(t *testing.T) {
	g, _ := simulate(t, "rules: [{name: tokens, limit: 10/min}]")
	g.passes(3, 3, policy.Request{Mode: policy.Peek, Cost: 10})
	g.passes(1, 1, policy.Request{Cost: 6})
	g.passes(1, 1, policy.Request{Mode: policy.Refund, Cost: 2})
	equal(t, "after a refund", g.remaining(with()), 6)
	g.passes(0, 1, policy.Request{Mode: policy.Record, Cost: 15})
	equal(t, "wait for the debt", g.decide(with()).RetryAfter, time.Minute)
}

func TestDecideAll(t *testing.T) {
	g := load(t, "rules: [{name: all, limit: 10/hour}, {name: user, key: user, limit: 2/hour}]")
	var d policy.Decision
	peek, heavy := with("user=a"), with("user=b")
	peek.Mode, heavy.Cost = policy.Peek, 2
	must(t, g.DecideAll(t.Context(), []policy.Request{peek, with("user=a"), with("route=x"), heavy}, &d))
	var got []string
	for _, s := range d.Limits {
		got = append(got, fmt.Sprintf("%d:%s=%d", s.Request, s.Rule.Name, s.Remaining))
		equal(t, "repeat", s.Repeat, s.Request > 0 && s.Key() != "b")
	}
	equal(t, "statuses", strings.Join(got, " "), "0:all=8 0:user=1 1:all=8 1:user=1 2:all=8 3:all=8 3:user=0")

	must(t, g.DecideAll(t.Context(), []policy.Request{with("user=c"), with("user=b")}, &d))
	equal(t, "outcome", d.Outcome, policy.Limited)
	g.passes(2, 3, with("user=c"))
}

func TestFailurePolicies(t *testing.T) {
	s := newFleet()
	s.down.Store(true)
	for onError, want := range map[string]policy.Outcome{"local": policy.Limited, "allow": policy.Allowed, "deny": policy.Unavailable} {
		g := load(t, "rules: [{name: r, limit: 1/hour, on_store_error: "+onError+"}]", policy.WithStore(s))
		g.decide(with())
		d := g.decide(with())
		equal(t, onError, fmt.Sprint(d.Outcome, d.Degraded), fmt.Sprint(want, true))
	}
}

func TestOneTenantsLimitsShareAShard(t *testing.T) {
	s := newFleet()
	g := load(t, "rules: [{name: a, key: tenant, limit: 1/s}, {name: b, key: [tenant, user], limit: 1/s}]", policy.WithStore(s))
	g.decide(with("tenant=acme", "user=7"))
	equal(t, "shards", fmt.Sprint(s.shards), "[acme acme]")
}

func TestLeasesSpareTheStoreAndComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const file = "rules: [{name: sale, limit: 100k/day, algorithm: fixed-window, lease: %v}]"
		s := newFleet()
		leased := load(t, fmt.Sprintf(file, true), policy.WithStore(s))
		for range 100 {
			leased.passes(50, 50, with())
			time.Sleep(time.Millisecond)
		}
		must(t, leased.Close())
		if calls := s.calls.Load(); calls > 500 || leased.Stats().Leases.Blocks == 0 {
			t.Errorf("%d calls to the store, %+v", calls, leased.Stats().Leases)
		}
		equal(t, "remaining", load(t, fmt.Sprintf(file, false), policy.WithStore(s)).remaining(with()), 95_000)
	})
}

func TestTheObserverSeesAllButPeeks(t *testing.T) {
	var seen []string
	g := load(t, "deny: {user: x}\nrules: [{name: r, key: user, limit: 1/hour}]", policy.WithObserver(func(d *policy.Decision) {
		seen = append(seen, fmt.Sprint(d.Outcome, len(d.Limits)))
	}))
	g.passes(1, 2, with("user=a"))
	g.remaining(with("user=a"))
	g.passes(0, 1, with("user=x"))
	equal(t, "seen", fmt.Sprint(seen), "[allowed 1 limited 1 denied 0]")
}

func TestDecidingAllocatesNothing(t *testing.T) {
	g := load(t, `
trusted_proxies: 10.0.0.0/8
rules:
  - {name: all, limit: 1000000/s, concurrency: 10}
  - {name: ip, key: ip, limit: 50/hour}
  - {name: orders, match: {method: POST, path: /orders/**}, key: [header.X-Api-Key, user, query.q], limit: 9/s, plans: {pro: 1k/s}}
`, policy.WithObserver(func(*policy.Decision) {}))
	must(t, g.SetOverride(t.Context(), policy.Override{Rule: "ip", Key: "2001:db8::1", Limit: "60/hour"}))
	req := with("user=7", "plan=pro")
	req.Addr, req.Method, req.Path, req.RawQuery = netip.MustParseAddr("2001:db8::1"), "POST", "/orders/7", "a=b&q=c"
	req.Header = http.Header{"X-Api-Key": {"k"}}
	var d policy.Decision
	equal(t, "allocations", testing.AllocsPerRun(100, func() {
		must(t, g.Decide(context.Background(), &req, &d))
		d.Done(policy.Result{})
	}), 0)
}
