package httplimit

import (
	"net/http"
	"net/netip"

	"github.com/tidegate/tidegate/internal/front/cors"
	"github.com/tidegate/tidegate/internal/front/llm"
	"github.com/tidegate/tidegate/internal/front/reply"
	"github.com/tidegate/tidegate/policy"
)

// LimiterOption configures [New].
type LimiterOption interface{ applyToLimiter(*limiterGate) }

// PolicyOption configures [FromPolicy].
type PolicyOption interface{ applyToPolicy(*policyGate) }

// Option configures either [New] or [FromPolicy].
type Option func(*gate)

type (
	limiterOption func(*limiterGate)
	policyOption  func(*policyGate)
)

func (o Option) applyToLimiter(g *limiterGate)        { o(&g.gate) }
func (o Option) applyToPolicy(g *policyGate)          { o(&g.gate) }
func (o limiterOption) applyToLimiter(g *limiterGate) { o(g) }
func (o policyOption) applyToPolicy(g *policyGate)    { o(g) }

// gate is what both kinds of middleware have.
type gate struct {
	headers reply.Headers
	cost    func(*http.Request) int64
	refusal func(http.ResponseWriter, *http.Request, int)

	preflights cors.Preflights
}

func (g *gate) refuse(w http.ResponseWriter, r *http.Request, d *policy.Decision) {
	if g.refusal != nil {
		g.refusal(w, r, d.Outcome.HTTPStatus())
		return
	}
	cors.Share(w.Header(), r.Header)
	reply.Refusal(w, d)
}

// undecided answers a request that could not be decided.
func undecided(w http.ResponseWriter, r *http.Request, err error) {
	cors.Share(w.Header(), r.Header)
	reply.Error(w, err)
}

// WithXRateLimit adds X-RateLimit-Limit, X-RateLimit-Remaining and, in Unix seconds, X-RateLimit-Reset.
func WithXRateLimit() Option { return func(g *gate) { g.headers.XRateLimit = true } }

// WithCost weighs each request, which otherwise costs 1. A cost that is negative or can
// never fit is answered with 400.
func WithCost(cost func(*http.Request) int64) Option { return func(g *gate) { g.cost = cost } }

// WithRefusal has refuse answer in place of the problem+json body. It is given the status
// that would have been sent; Retry-After and the RateLimit headers are already set.
func WithRefusal(refuse func(w http.ResponseWriter, r *http.Request, status int)) Option {
	return func(g *gate) { g.refusal = refuse }
}

// WithKey counts requests by key instead of by client address. A request whose key is
// empty is still counted, under its address.
func WithKey(key func(*http.Request) string) LimiterOption {
	return limiterOption(func(g *limiterGate) { g.key = key })
}

// WithTrustedProxies takes the client's address from X-Forwarded-For when the peer is in one
// of networks. A policy has trusted_proxies in its file instead.
func WithTrustedProxies(networks ...netip.Prefix) LimiterOption {
	return limiterOption(func(g *limiterGate) { g.proxies.Trusted = append(g.proxies.Trusted, networks...) })
}

// WithAttributes gives the rules what only the program knows of a request, such as its user,
// tenant or plan. Take them from what you have authenticated, never straight from the client.
func WithAttributes(attributes func(*http.Request) []policy.Attr) PolicyOption {
	return policyOption(func(g *policyGate) { g.attributes = attributes })
}

// WithNamedCosts supplies the costs that rules name, such as bytes or tokens.
func WithNamedCosts(costs func(*http.Request) []policy.Cost) PolicyOption {
	return policyOption(func(g *policyGate) { g.namedCosts = costs })
}

// WithFallback registers the handler for rules that say fallback: {handler: name}.
func WithFallback(name string, handler http.Handler) PolicyOption {
	return policyOption(func(g *policyGate) { g.fallbacks[name] = handler })
}

// WithTokenCounter lets rules with llm ask the provider to count a prompt whose bytes do not fit a
// budget: see docs/models.md. The handler is sent requests for the provider's counting endpoints, and
// should pass them on by their path, as a reverse proxy does. Without it, no prompt is counted.
func WithTokenCounter(provider http.Handler) PolicyOption {
	return policyOption(func(g *policyGate) { g.counts = llm.NewCounts(provider) })
}

// WithStaleBytes bounds the responses kept for rules that say fallback: {stale: …}. The
// default is 64 MiB.
func WithStaleBytes(n int64) PolicyOption {
	return policyOption(func(g *policyGate) { g.staleBytes = n })
}
