package server

import (
	"net/http"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/reply"
	"github.com/tidegate/tidegate/policy"
)

// API is the JSON API of tidegate serve.
type API struct {
	Policy  *policy.Policy
	Headers reply.Headers
}

// Register adds the API's routes to mux.
func (a *API) Register(mux *http.ServeMux) {
	mux.HandleFunc("POST /v1/check", a.check)
}

// call is the working memory of one request, kept for the next.
type call struct {
	question question
	decision policy.Decision
	answer   answer
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (a *API) check(w http.ResponseWriter, r *http.Request) {
	c := calls.Get().(*call)
	defer calls.Put(c)
	c.question = question{Attributes: c.question.Attributes[:0], Costs: c.question.Costs[:0]}
	if !ReadJSON(w, r, &c.question) {
		return
	}
	req, d := c.question.request(), &c.decision
	if err := a.Policy.Decide(r.Context(), &req, d); err != nil {
		reply.Error(w, err)
		return
	}
	c.answer.describe(d)
	if d.NeedsDone() {
		c.answer.Unenforced = needingDone(d)
		d.Done(policy.Result{Ignore: true})
	}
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
	*a = answer{Allowed: d.Allowed(), Degraded: d.Degraded, RetryAfterMS: milliseconds(d.RetryAfter), Limits: a.Limits[:0]}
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
