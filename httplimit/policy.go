package httplimit

import (
	"cmp"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/tidegate/tidegate/internal/front/llm"
	"github.com/tidegate/tidegate/internal/front/stale"
	"github.com/tidegate/tidegate/policy"
)

// policyGate is middleware around a policy.
type policyGate struct {
	gate
	policy     *policy.Policy
	attributes func(*http.Request) []policy.Attr
	namedCosts func(*http.Request) []policy.Cost
	fallbacks  map[string]http.Handler
	staleBytes int64
	buffers    llm.Buffers
	counts     *llm.Counts
	cache      atomic.Pointer[stale.Cache] // nil until a rule has a stale fallback
}

// FromPolicy returns middleware that enforces every kind of rule in p. It holds concurrency slots
// until the handler returns, tells breakers and login rules how the response ended, and serves fallbacks
// and waiting rooms. If the rules have llm or costs, it meters calls by their responses: see docs/models.md.
//
// It fails if a rule needs an attribute, a named cost or a fallback handler that no option
// supplies, and from then on a reload that brings such a rule fails too.
func FromPolicy(p *policy.Policy, opts ...PolicyOption) (func(http.Handler) http.Handler, error) {
	g := &policyGate{policy: p, fallbacks: map[string]http.Handler{}, staleBytes: stale.DefaultBytes}
	for _, opt := range opts {
		opt.applyToPolicy(g)
	}
	if g.staleBytes <= 0 {
		return nil, fmt.Errorf("httplimit: room for %d bytes of stale responses is not positive", g.staleBytes)
	}
	if err := p.Attach(g.frontEnd()); err != nil {
		return nil, err
	}
	if err := p.Require(g.prepareCache); err != nil {
		return nil, err
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serve(w, r, next) })
	}, nil
}

var decisions = sync.Pool{New: func() any { return new(policy.Decision) }}

func (g *policyGate) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	d := decisions.Get().(*policy.Decision)
	defer decisions.Put(d)
	req := g.policy.FromHTTP(r)
	g.complete(&req, r)
	call, err := g.decide(r, &req, d)
	if call != nil {
		defer call.Close()
	}
	switch {
	case err != nil && call != nil:
		call.Fail(w, r, err)
		return
	case err != nil:
		undecided(w, r, err)
		return
	}
	g.headers.Set(w.Header(), d)
	if attendToVisitor(w, r, d) {
		return
	}
	if !d.Allowed() {
		switch {
		case d.Fallback != nil && g.fallBack(w, r, req.Attrs, d):
		case call != nil && g.refusal == nil && call.Refuse(w, r, d):
		default:
			g.refuse(w, r, d)
		}
		return
	}

	if len(d.Limits) > 0 && g.preflights.Earns(r.Method, r.Header) {
		g.preflights.Repay(req.Addr)
	}
	if call != nil {
		next = call.Forward(next, d)
	}
	recording := g.record(w, r, req.Attrs, d)
	if recording == nil && !d.NeedsDone() {
		next.ServeHTTP(w, r)
		return
	}
	watched := &watcher{ResponseWriter: w, decision: d, recording: recording, call: call}
	watched.serve(next, r)
}

// decide fills d. Under rules that meter, it also returns the request as a call.
func (g *policyGate) decide(r *http.Request, req *policy.Request, d *policy.Decision) (call *llm.Call, err error) {
	metering := g.policy.Source().File.Metering
	if metering == nil {
		return nil, g.policy.Decide(r.Context(), req, d)
	}
	call = llm.NewCall(metering, &g.buffers, g.counts)
	if *req, err = call.Prepare(g.policy, r, *req, d); err != nil {
		if g.policy.CountTurnedAway(r.Context(), req, d) {
			return call, nil
		}
		return call, err
	}
	return call, g.policy.Decide(r.Context(), req, d)
}

// complete adds to req what the options say of r.
func (g *policyGate) complete(req *policy.Request, r *http.Request) {
	req.Path = cmp.Or(req.Path, "/") // as in GET http://example.com
	req.Preflight = r.ContentLength == 0 && g.preflights.Excuse(r.Method, r.Header, req.Addr)
	if g.attributes != nil {
		req.Attrs = g.attributes(r)
	}
	if g.cost != nil {
		req.Cost = g.cost(r)
		req.Free = req.Cost == 0
	}
	if g.namedCosts != nil {
		req.Costs = g.namedCosts(r)
	}
}
