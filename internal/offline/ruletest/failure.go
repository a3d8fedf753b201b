package ruletest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/front/llm"
	"github.com/tidegate/tidegate/internal/front/reply"
	"github.com/tidegate/tidegate/internal/offline/report"
	"github.com/tidegate/tidegate/policy"
)

// Failure is the first of a case's requests that did not go as expected.
type Failure struct {
	Line    int
	Summary string
	// Details say which request it was, and then what each rule made of it.
	Details []string
	// More is how many others of the case's requests failed.
	More int64

	n int64
}

// decision is what is kept of a [policy.Decision].
type decision struct {
	outcome    policy.Outcome
	retryAfter time.Duration
	limits     []limit
}

type limit struct {
	policy.Status
	key string
}

func keep(d *policy.Decision) *decision {
	kept := &decision{outcome: d.Outcome, retryAfter: d.RetryAfter}
	for _, s := range d.Limits {
		kept.limits = append(kept.limits, limit{s, s.Key()})
	}
	return kept
}

// under returns the limits of one rule: one for each of the request's keys. d may be nil.
func (d *decision) under(rule string) []limit {
	if d == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.limits), func(l limit) bool { return l.Rule.Name != rule })
}

func (r *runner) judge(e *exchange, n int64) {
	mismatch := e.mismatch()
	if mismatch == "" {
		return
	}
	f := r.failures[e.testCase]
	if f == nil {
		f = &Failure{Line: e.line}
		r.failures[e.testCase] = f
	} else if f.More++; f.n < n { // an earlier request ends later if it waits
		return
	}
	if e.name != "" {
		mismatch = e.name + ": " + mismatch
	}
	which := fmt.Sprintf("%s %s from %s at %s", e.request.method, e.request.target.RequestURI(), e.request.peer, timestamp(e.sent))
	if e.times > 1 {
		which += fmt.Sprintf(", request %d of %d", n, e.times)
	}
	f.n, f.Summary, f.Details = n, mismatch, append([]string{which}, r.explain(e)...)
}

// mismatch says how the exchange differs from what was expected, or returns "".
func (e *exchange) mismatch() string {
	want, limits := e.expect, e.decision.under(e.expect.rule)
	var retryAfter time.Duration
	if e.decision != nil {
		retryAfter = wholeSeconds(e.decision.retryAfter)
	}
	switch {
	case e.status != want.status:
		return fmt.Sprintf("expected %d, got %d%s", want.status, e.status, e.refusers())
	case want.rule != "" && e.status == http.StatusOK && len(limits) == 0:
		return fmt.Sprintf("expected %s to apply, and it did not", want.rule)
	case want.rule != "" && e.status != http.StatusOK && !slices.ContainsFunc(limits, limit.refuses):
		return fmt.Sprintf("expected %d from %s, got it%s", want.status, want.rule, e.refusers())
	case want.remaining != nil && limits[0].Window == 0:
		return fmt.Sprintf("expected %s remaining, but %s has no rate limit for this request", limits[0].amount(*want.remaining), want.rule)
	case want.remaining != nil && limits[0].Remaining != *want.remaining:
		return fmt.Sprintf("expected %s remaining, got %s", limits[0].amount(*want.remaining), limits[0].amount(limits[0].Remaining))
	case want.retryAfter != nil && retryAfter != wholeSeconds(*want.retryAfter):
		return fmt.Sprintf("expected a retry after %v, got %v", *want.retryAfter, retryAfter)
	case want.delay != nil && e.delay.Round(time.Millisecond) != want.delay.Round(time.Millisecond):
		return fmt.Sprintf("expected a delay of %v, got %v", *want.delay, e.delay.Round(time.Millisecond))
	}
	return ""
}

// wholeSeconds rounds as Retry-After does.
func wholeSeconds(d time.Duration) time.Duration {
	return time.Duration(reply.RoundUp(d, time.Second)) * time.Second
}

// refusers returns " from" and whatever refused the request, or "" if nothing did.
func (e *exchange) refusers() string {
	switch d := e.decision; {
	case e.status == http.StatusOK:
		return ""
	case d == nil || d.outcome == policy.Allowed:
		return " from the front end"
	case d.outcome == policy.Denied:
		return " from the deny list"
	}
	var names []string
	for _, l := range e.decision.limits {
		if l.refuses() {
			names = append(names, l.Rule.Name)
		}
	}
	return " from " + strings.Join(slices.Compact(names), " and ")
}

// explain takes why each rule applies from the policy, and the figures from the decision itself,
// since the request and later ones have moved them on.
func (r *runner) explain(e *exchange) (lines []string) {
	if e.decision == nil || e.decision.outcome == policy.Allowed && e.status != http.StatusOK {
		lines = append(lines, fmt.Sprintf("the answer was %.400s", strings.TrimSpace(string(e.reply.body))))
	}
	req := e.request.toHTTP(context.Background())
	r.jarOf(e.request.browser).addTo(req)
	asked := r.policy.FromHTTP(req)
	asked.Attrs = e.request.attrs
	if metering := r.policy.Source().File.Metering; metering != nil {
		// This adds the model and the caller's key. If it fails, the answer above has said why.
		asked, _ = llm.NewCall(metering, new(llm.Buffers), nil).Prepare(r.policy, req, asked, new(policy.Decision))
		asked.Costs, asked.Estimated = nil, false
	}
	explanation, _ := r.policy.Explain(context.Background(), &asked) // likewise
	refused := e.decision != nil && e.decision.outcome != policy.Allowed
	for _, rule := range explanation.Rules {
		limits := e.decision.under(rule.Rule.Name)
		if refused && len(limits) == 0 && rule.Rule.Name != e.expect.rule {
			continue // why a rule did not apply would only bury the one that refused
		}
		lines = append(lines, fmt.Sprintf("%s (line %d): %s", rule.Rule.Name, rule.Rule.Line, rule.Why))
		for _, l := range limits {
			lines = append(lines, "  "+l.describe())
		}
	}
	return lines
}

func (l limit) refuses() bool { return l.Refused() && !l.Shadow }

func (l limit) amount(n int64) string {
	if l.Rule.Money {
		return rules.FormatMoney(n)
	}
	return report.Count(n)
}

func (l limit) describe() string {
	text := "allowed"
	switch {
	case l.refuses():
		text = fmt.Sprintf("refused (%v)", l.Reason)
	case l.Refused():
		text = fmt.Sprintf("in shadow, would have refused (%v)", l.Reason)
	}
	if l.key != "" {
		text += fmt.Sprintf(", key %.100q", l.key)
	}
	if l.Plan != "" {
		text += fmt.Sprintf(", plan %.100q", l.Plan)
	}
	if l.Window > 0 {
		text += fmt.Sprintf(", cost %s, %s left of %s", l.amount(l.Cost), l.amount(l.Remaining), report.Rate(l.Limit, l.Rule.Money, l.Window, l.Rule.Limit.Zone))
	}
	if l.RetryAfter > 0 {
		text += fmt.Sprintf(", retry after %v", wholeSeconds(l.RetryAfter))
	}
	return text
}

// WriteText writes each failure, and then a line that sums up the file.
func (r *Result) WriteText(w io.Writer) error {
	var lines []string
	for _, f := range r.Failures {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", r.File, f.Line, f.Summary))
		for _, detail := range f.Details {
			lines = append(lines, "    "+detail)
		}
		if f.More > 0 {
			lines = append(lines, fmt.Sprintf("    %s more of this case's requests failed", report.Count(f.More)))
		}
		lines = append(lines, "")
	}
	if r.Failures == nil {
		lines = append(lines, fmt.Sprintf("%s: ok, %s, %s", r.File, report.Plural(r.Cases, "case"), report.Plural(r.Requests, "request")))
	} else {
		lines = append(lines, fmt.Sprintf("%s: %d of %s failed", r.File, len(r.Failures), report.Plural(r.Cases, "case")))
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, report.Plain(line)); err != nil {
			return err
		}
	}
	return nil
}
