// Package api is the HTTP side of tidegate serve: the JSON API and forward auth.
package api

import (
	"context"
	"net/http"
	"sync"

	"github.com/tidegate/tidegate/internal/front/api/wire"
	"github.com/tidegate/tidegate/internal/front/reply"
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
	mux.HandleFunc("POST /v1/batch", a.batch)
	mux.HandleFunc("POST /v1/peek", a.peek)
	mux.HandleFunc("POST /v1/reserve", a.reserve)
	mux.HandleFunc("POST /v1/settle", a.settle)
	mux.HandleFunc("POST /v1/acquire", a.acquire)
	mux.HandleFunc("POST /v1/release", a.release)
}

// call is the working memory of one request, kept for the next.
type call struct {
	question Question
	request  policy.Request
	decision policy.Decision
	answer   wire.Answer
	cancel   context.CancelFunc
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (a *API) check(w http.ResponseWriter, r *http.Request) {
	a.ask(w, r, func(ctx context.Context, c *call) error { return a.Policy.Decide(ctx, &c.request, &c.decision) })
}

// ask reads a question, has decide fill in the call's decision, and answers with it.
func (a *API) ask(w http.ResponseWriter, r *http.Request, decide func(context.Context, *call) error) {
	c := newCall()
	defer calls.Put(c)
	if !ReadJSON(w, r, &c.question) {
		return
	}
	err := decide(c.begin(r.Context()), c)
	if c.end(err); err != nil {
		reply.Error(w, err)
		return
	}
	if describe(&c.answer, &c.decision); c.request.Mode == policy.Peek {
		a.describeUse(r.Context(), &c.answer, &c.decision)
	}
	a.send(w, &c.decision, &c.answer)
}

func newCall() *call {
	c := calls.Get().(*call)
	c.question = Question{Attributes: c.question.Attributes[:0], Costs: c.question.Costs[:0]}
	return c
}

// begin turns the call's question into its request, and returns the context to decide that in.
func (c *call) begin(ctx context.Context) context.Context {
	ctx, c.cancel = c.question.TimeoutMS.bound(ctx)
	c.request, c.answer = c.question.Request(), wire.Answer{Limits: c.answer.Limits}
	return ctx
}

// end ends the call's decision, unless that failed, since no response will be seen.
func (c *call) end(err error) {
	if d := &c.decision; err == nil && d.NeedsDone() {
		c.answer.Unenforced = needingDone(d)
		d.Done(policy.Result{Ignore: true})
	}
	c.cancel()
}

// respond answers with d. The body may already hold a ticket, a slot or the unenforced rules.
func (a *API) respond(w http.ResponseWriter, d *policy.Decision, body *wire.Answer) {
	describe(body, d)
	a.send(w, d, body)
}

func (a *API) send(w http.ResponseWriter, d *policy.Decision, body *wire.Answer) {
	a.Headers.Set(w.Header(), d)
	WriteJSON(w, d.Outcome.HTTPStatus(), body)
}
