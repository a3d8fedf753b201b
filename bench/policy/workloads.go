package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strings"

	"github.com/tidegate/tidegate/policy"
)

// layered is a gateway, an endpoint and a user limit, none of which the benchmark can use up.
const layered = `
rules:
  - {name: gateway, limit: 100000000/s}
  - {name: orders, match: {method: POST, path: /orders/**}, key: ip, limit: 1000000/hour}
  - {name: user, key: user, limit: 1000000/hour}
`

var common = []struct {
	name, file string
	applying   int
}{
	{"One rule by address, admitting", "rules: [{name: r, key: ip, limit: 1000000/hour}]", 1},
	{"One rule by address, refusing", "rules: [{name: r, key: ip, limit: 1/hour}]", 1},
	{"Gateway, endpoint and user rules, admitting", layered, 3},
	{"Gateway, endpoint and user rules, refusing", strings.ReplaceAll(layered, "1000000/hour", "1/hour"), 3},
	{"One rule by address and a concurrency limit", "rules: [{name: r, key: ip, limit: 1000000/hour}, {name: c, concurrency: 9}]", 2},
}

// clients returns a request from each of n clients, in random order.
func clients(n int, adjust func(int, *policy.Request)) []policy.Request {
	requests := make([]policy.Request, n)
	for at, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		requests[at] = policy.Request{
			Addr:   netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}),
			Method: http.MethodPost, Host: "api.example.com", Path: "/orders/7",
			Attrs: []policy.Attr{{Name: "user", Value: user(i)}},
		}
		adjust(i, &requests[at])
	}
	return requests
}

func user(i int) string { return fmt.Sprint("user-", i) }

// shape is a way for rules to differ: the match of the ith, and how a request comes to meet it.
type shape struct {
	name  string
	match func(i int) string
	aim   func(i int, r *policy.Request)
}

func numbered(format string) func(int) string {
	return func(i int) string { return fmt.Sprintf(format, i) }
}

var shapes = []shape{
	{"path", numbered("{path: /api/r%d/*/items/**}"), func(i int, r *policy.Request) { r.Path = fmt.Sprintf("/api/r%d/7/items/9", i) }},
	{"host", numbered(`{host: "*.t%d.example.com"}`), func(i int, r *policy.Request) { r.Host = fmt.Sprintf("api.t%d.example.com", i) }},
	{"caller's attribute", numbered("{method: POST, tenant: t%d}"), func(i int, r *policy.Request) {
		r.Attrs = append(r.Attrs, policy.Attr{Name: "tenant", Value: fmt.Sprint("t", i)})
	}},
	{"network", func(i int) string { return fmt.Sprintf("{ip: 10.%d.%d.0/24}", i>>8, i&255) }, func(i int, r *policy.Request) {
		r.Addr = netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 1})
	}},
	{"name of a header", numbered(`{header.X-%d: "on"}`), func(i int, r *policy.Request) {
		r.Header = http.Header{fmt.Sprint("X-", i): {"on"}, "Accept": {"*/*"}, "User-Agent": {"curl"}}
	}},
	{"host and path", func(i int) string { return fmt.Sprintf("{host: h%d, path: /r%d/**}", i%32, i/32) }, func(i int, r *policy.Request) {
		r.Host, r.Path = fmt.Sprint("h", i%32), fmt.Sprintf("/r%d/7", i/32)
	}},
}

// trial spreads 10,000 clients evenly over n rules, behind a gateway rule.
func (s shape) trial(n int) *trial {
	var file strings.Builder
	file.WriteString("rules:\n  - {name: gateway, limit: 100000000/s}\n")
	for i := range n {
		fmt.Fprintf(&file, "  - {name: r%d, match: %s, key: user, limit: 1000000/hour}\n", i, s.match(i))
	}
	return newTrial(file.String(), clients(10_000, func(i int, r *policy.Request) { s.aim(i%n, r) }), 2)
}

// mix is traffic from 100,000 users, of whom the first few have overrides.
type mix struct {
	name string
	have int
}

var overridden = []mix{{"users with no override", 0}, {"one user in ten with an override", 10_000}, {"only users with overrides", 100_000}}

func (m mix) trial(overrides int) *trial {
	t := newTrial(layered, clients(100_000, func(int, *policy.Request) {}), 3)
	for i := range overrides {
		key := user(100_000 + i)
		if i < m.have {
			key = user(i)
		}
		check(t.policy.SetOverride(context.Background(), policy.Override{Rule: "user", Key: key, Limit: fmt.Sprintf("%d/hour", 2_000_000+i%10)}))
	}
	for range t.requests {
		t.decide()
	}
	return t
}
