package server

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/reply"
	"github.com/tidegate/tidegate/internal/store"
	"github.com/tidegate/tidegate/policy"
)

// API is the JSON API of tidegate serve.
type API struct {
	Policy  *policy.Policy
	Headers reply.Headers
	// Fleet is the store of fleet-wide slots, if there is one.
	Fleet store.Slots

	slots slotTable
}

// Register adds the API's routes to mux.
func (a *API) Register(mux *http.ServeMux) {
	mux.HandleFunc("POST /v1/check", a.check)
	mux.HandleFunc("POST /v1/peek", a.peek)
	mux.HandleFunc("POST /v1/reserve", a.reserve)
	mux.HandleFunc("POST /v1/settle", a.settle)
	mux.HandleFunc("POST /v1/acquire", a.acquire)
	mux.HandleFunc("POST /v1/release", a.release)
}

// call is the working memory of one request, kept for the next.
type call struct {
	question question
	request  policy.Request
	decision policy.Decision
	answer   answer
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (a *API) check(w http.ResponseWriter, r *http.Request) {
	a.ask(w, r, func(ctx context.Context, c *call) error { return a.Policy.Decide(ctx, &c.request, &c.decision) })
}

// ask reads a question, has decide fill in the call's decision, and answers with it.
func (a *API) ask(w http.ResponseWriter, r *http.Request, decide func(context.Context, *call) error) {
	c := calls.Get().(*call)
	defer calls.Put(c)
	c.question = question{Attributes: c.question.Attributes[:0], Costs: c.question.Costs[:0]}
	if !ReadJSON(w, r, &c.question) {
		return
	}
	ctx, cancel := c.question.bound(r.Context())
	defer cancel()
	c.request, c.answer = c.question.request(), answer{Limits: c.answer.Limits}
	if err := decide(ctx, c); err != nil {
		reply.Error(w, err)
		return
	}
	d := &c.decision
	if d.NeedsDone() {
		c.answer.Unenforced = needingDone(d)
		d.Done(policy.Result{Ignore: true})
	}
	c.answer.describe(d)
	a.Headers.Set(w.Header(), d)
	WriteJSON(w, d.Outcome.HTTPStatus(), &c.answer)
}

// answer is the JSON form of a [policy.Decision].
type answer struct {
	Allowed      bool          `json:"allowed"`
	Degraded     bool          `json:"degraded"`
	RetryAfterMS int64         `json:"retry_after_ms"`
	Limits       []limitStatus `json:"limits"`
	// Unenforced names the rules that apply but need to see the response, which a check cannot.
	Unenforced []string `json:"unenforced,omitzero"`
	// Ticket is for /v1/settle and Slot for /v1/release.
	Ticket string `json:"ticket,omitzero"`
	Slot   string `json:"slot,omitzero"`
}

type limitStatus struct {
	Name         string `json:"name"`
	Limit        int64  `json:"limit"`
	Remaining    int64  `json:"remaining"`
	ResetAfterMS int64  `json:"reset_after_ms"`
	// Reason is why this limit refused, if it did.
	Reason string `json:"reason,omitzero"`
}

func (a *answer) describe(d *policy.Decision) {
	a.Allowed, a.Degraded, a.RetryAfterMS, a.Limits = d.Allowed(), d.Degraded, milliseconds(d.RetryAfter), a.Limits[:0]
	for i := range d.Limits {
		if s := &d.Limits[i]; !s.Shadow {
			a.Limits = append(a.Limits, limitStatus{s.Rule.Name, s.Limit, s.Remaining, milliseconds(s.ResetAfter), s.Reason.String()})
		}
	}
}

func needingDone(d *policy.Decision) (names []string) {
	for i := range d.Limits {
		if s := &d.Limits[i]; s.Rule.NeedsDone && !s.Shadow {
			names = append(names, s.Rule.Name)
		}
	}
	return names
}

func milliseconds(d time.Duration) int64 { return reply.RoundUp(d, time.Millisecond) }
