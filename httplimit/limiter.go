package httplimit

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/internal/attr"
	"github.com/tidegate/tidegate/internal/reply"
	"github.com/tidegate/tidegate/policy"
)

// ipv6Bits groups an IPv6 network's addresses, since one customer gets at least that many.
const ipv6Bits = 64

var (
	byAddress = []attr.Name{{Kind: attr.IP}}
	byKey     = []attr.Name{{Kind: attr.Custom}}
)

// limiterGate is middleware around one limiter.
type limiterGate struct {
	gate
	limiter *tidegate.Limiter
	rule    policy.Rule // what clients are told that the limit is called
	key     func(*http.Request) string
	proxies attr.Proxies
}

// New returns middleware that applies lim to each client address, or to each key of [WithKey].
// A leaky bucket makes requests wait for their turn; any other limit answers at once.
func New(lim *tidegate.Limiter, opts ...LimiterOption) func(http.Handler) http.Handler {
	g := &limiterGate{
		limiter: lim,
		rule:    policy.Rule{Name: cmp.Or(lim.Name(), "default")},
		proxies: attr.Proxies{Header: "X-Forwarded-For"},
	}
	for _, opt := range opts {
		opt.applyToLimiter(g)
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if g.admit(w, r) {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// admit reports whether r may go ahead, and answers it if not.
func (g *limiterGate) admit(w http.ResponseWriter, r *http.Request) bool {
	limit, cost, charge := g.limiter.Limit(), int64(1), g.limiter.AllowN
	if g.cost != nil {
		cost = g.cost(r)
	}
	if limit.Algorithm == tidegate.LeakyBucket {
		charge = g.limiter.WaitN
	}
	verdict, err := charge(r.Context(), g.keyOf(r), cost)
	if err != nil && !errors.Is(err, tidegate.ErrNoTurn) {
		reply.Error(w, err)
		return false
	}

	var d policy.Decision
	d.Limits = make([]policy.Status, 1)
	status := &d.Limits[0]
	status.Rule, status.Limit, status.Window = &g.rule, limit.Count, limit.Per
	status.Remaining, status.ResetAfter = verdict.Remaining, verdict.ResetAfter
	if verdict.Unavailable {
		status.Reason = policy.StoreFailed
	} else if !verdict.Allowed {
		status.Reason = policy.OverLimit
	}
	d.Outcome, d.RetryAfter = status.Reason.Outcome(), verdict.RetryAfter
	g.headers.Set(w.Header(), &d)
	if !verdict.Allowed {
		g.refuse(w, r, &d)
	}
	return verdict.Allowed
}

// keyOf spells keys as a rule does, so a key cannot pose as the address of a client that has none.
func (g *limiterGate) keyOf(r *http.Request) string {
	if host, _, ok := strings.Cut(r.RemoteAddr, ":"); ok && g.key == nil && g.proxies.Trusted == nil && strings.Contains(host, ".") {
		return host // An IPv4 peer is already spelled that way.
	}
	values, names := attr.Values{Addr: g.proxies.Client(attr.ParseAddr(r.RemoteAddr), r.Header)}, byAddress
	if g.key != nil {
		values.Pairs, names = []attr.Pair{{Value: g.key(r)}}, byKey
	}
	key, _ := values.AppendKey(make([]byte, 0, 64), names, ipv6Bits)
	return string(key)
}
