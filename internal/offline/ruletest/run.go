// Package ruletest runs a file of cases against a rules file, on a virtual clock.
//
// Each request goes through the middleware that the proxy is built on, to a service that answers as
// its case says. Nothing listens or connects.
package ruletest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/internal/decide/yamlfile"
	"github.com/tidegate/tidegate/internal/offline/fleet"
	"github.com/tidegate/tidegate/policy"
)

// maxUnderWay is the most requests that wait or are being served at once. Each has a coroutine.
const maxUnderWay = 20_000

// Result is how one file's cases fared.
type Result struct {
	File            string
	Cases, Requests int64
	// Failures has one for each case that failed, in the order of their lines.
	Failures []*Failure
}

// Run runs the cases in one file against the rules in another. A case that fails is no error.
func Run(ctx context.Context, casesPath, rulesPath string) (*Result, error) {
	source, err := policy.ReadSource(rulesPath)
	if err != nil {
		return nil, err
	}
	if key := source.File.ProviderKey(); key != nil {
		key.Err = nil // no call reaches the provider, so the secret need not be here
	}
	data, err := yamlfile.ReadFile(casesPath)
	if err != nil {
		return nil, err
	}
	scenarios, err := parse(casesPath, data, source.File)
	if err != nil {
		return nil, err
	}
	result := &Result{File: casesPath}
	for _, s := range scenarios {
		if err := s.run(ctx, source, result); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(result.Failures, func(a, b *Failure) int { return a.Line - b.Line })
	return result, nil
}

// runner is one scenario's policy, behind the middleware.
type runner struct {
	world    *fleet.World
	policy   *policy.Policy
	handler  http.Handler
	jars     map[string]jar
	underWay int
	failures map[*testCase]*Failure
	// decided is the last decision, until its request takes it. No other runs in between.
	decided *decision
}

func (s scenario) run(ctx context.Context, source policy.Source, result *Result) (err error) {
	r := &runner{world: fleet.NewWorld(s[0].at), jars: map[string]jar{}, failures: map[*testCase]*Failure{}}
	defer r.world.Close()
	r.policy, err = policy.New(source, policy.WithClock(r.world.Now), policy.WithLogger(slog.New(slog.DiscardHandler)),
		policy.WithObserver(func(d *policy.Decision) { r.decided = keep(d) }))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.policy.Close()) }()
	if err := r.mount(); err != nil {
		return err
	}
	for _, c := range s {
		for n := range c.times {
			if err := ctx.Err(); err != nil {
				return err
			}
			r.world.RunUntil(c.at.Add(time.Duration(n) * c.every))
			r.world.Go(func(ctx context.Context) { r.send(ctx, c, n+1) })
			if r.underWay > maxUnderWay {
				return &yamlfile.Error{File: result.File, Line: c.line, Cause: fmt.Sprintf("more than %d requests are under way at once", maxUnderWay)}
			}
		}
		result.Cases, result.Requests = result.Cases+1, result.Requests+c.times
	}
	r.world.RunTo(math.MaxInt64) // until nothing waits
	result.Failures = slices.AppendSeq(result.Failures, maps.Values(r.failures))
	return nil
}

// exchange is one request on its way.
type exchange struct {
	*testCase
	sent time.Time
	// status is the limiter's answer, and delay how long that took. Decision is nil if no rule was asked.
	status   int
	delay    time.Duration
	decision *decision
	reply    recorder
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

func (r *runner) mount() error {
	options := []httplimit.PolicyOption{
		httplimit.WithAttributes(func(req *http.Request) []policy.Attr { return exchangeOf(req).request.attrs }),
		httplimit.WithCost(func(req *http.Request) int64 { return exchangeOf(req).request.cost }),
		httplimit.WithNamedCosts(func(req *http.Request) []policy.Cost { return exchangeOf(req).request.costs }),
	}
	for _, rule := range r.policy.Rules() {
		if f := rule.Fallback; f != nil && f.Handler != "" {
			options = append(options, httplimit.WithFallback(f.Handler, http.NotFoundHandler())) // cases see the refusal, not what stands in
		}
	}
	limit, err := httplimit.FromPolicy(r.policy, options...)
	if err == nil {
		r.handler = limit(http.HandlerFunc(r.serve))
	}
	return err
}

// send makes the nth request of a case, and judges what becomes of it.
func (r *runner) send(ctx context.Context, c *testCase, n int64) {
	e := &exchange{testCase: c, sent: r.world.Now(), reply: recorder{header: http.Header{}}}
	req := c.request.toHTTP(context.WithValue(ctx, exchangeKey{}, e))
	cookies := r.jarOf(c.request.browser)
	cookies.addTo(req)
	r.underWay++
	r.handler.ServeHTTP(&e.reply, req)
	r.underWay--
	cookies.takeFrom(e.reply.header)
	if e.status == 0 {
		if r.answered(e, e.reply.status); e.decision != nil && e.decision.outcome != policy.Allowed {
			e.status = e.decision.outcome.HTTPStatus()
		}
	}
	r.judge(e, n)
}

func (r *runner) answered(e *exchange, status int) {
	e.status, e.delay = status, r.world.Now().Sub(e.sent)
	e.decision, r.decided = r.decided, nil
}

// serve is the service behind the limiter.
func (r *runner) serve(w http.ResponseWriter, req *http.Request) {
	e := exchangeOf(req)
	r.answered(e, http.StatusOK)
	_, _ = io.Copy(io.Discard, req.Body) // it is in memory, as is the reply
	if e.response.takes > 0 {
		r.world.Sleep(e.response.takes)
	}
	for name, values := range e.response.header {
		w.Header()[name] = append(w.Header()[name], values...)
	}
	w.WriteHeader(e.response.status)
	_, _ = io.WriteString(w, e.response.body)
}
