package llm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/policy"
)

const (
	countTimeout = 15 * time.Second
	// An upstream whose counts have failed for countPatience is taken to have no counter, until one succeeds.
	countPatience = 30 * time.Second
	// A count is held with one part in countMargin more. Anthropic says that its may be off by "a small amount".
	countMargin = 50
)

var (
	errCountFailed   = &fault{http.StatusServiceUnavailable, "the provider did not count the prompt's tokens; try again in 1s"}
	errTooManyCounts = &fault{http.StatusTooManyRequests, "too many prompts need counting; try again in 1s"}

	// errNotCounted is an answer that has no count, and that asking again would not change.
	errNotCounted = errors.New("the prompt's tokens cannot be counted")
	// errRejected is one that may be due to something that one caller sent, such as a header.
	errRejected = fmt.Errorf("%w, since the provider rejected the request", errNotCounted)
)

// count has the upstream count the call's input, on behalf of a key. The error is [errNotCounted],
// or a fault that may pass.
func (c *Call) count(key string) (int64, error) {
	if c.counts == nil {
		return 0, errNotCounted
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(c.request.Context(), countTimeout)
	defer cancel()
	r := c.request.Clone(ctx)
	if c.rules.LLM.Key != nil {
		c.swapKey(r)
	}
	// A model may be missing for one key alone.
	id := sha256.Sum256(fmt.Appendf(nil, "%p%q", c.dialect, []string{r.Host, c.route.base(r), r.URL.RawQuery, c.model, r.Header.Get("X-Api-Key"), callerKey(r)}))
	m, _ := c.counts.models.SetIfAbsent(id, new(modelState))
	k, known := c.counts.recall(m)
	if known && k == nil {
		return 0, errNotCounted
	}
	if !c.counts.mayAsk(ctx, key) {
		return 0, errTooManyCounts
	}
	var tokens int64
	var err error
	if !known {
		k, err = c.findCounter(r, m)
	}
	if err == nil {
		tokens, err = c.countAt(r, k)
	}
	switch {
	case err == nil:
		m.failingSince.Store(nil)
	case errors.Is(err, errCountFailed) && c.request.Context().Err() == nil && m.fail(began) >= countPatience:
		err = errNotCounted
	}
	return tokens, err
}

// findCounter tries the dialect's counters with a sample. The call's own prompt would say nothing
// of other calls, and would be dear at an upstream that takes it for a call.
func (c *Call) findCounter(r *http.Request, m *modelState) (*counter, error) {
	select {
	case c.counts.sampling <- struct{}{}:
		defer func() { <-c.counts.sampling }()
	case <-r.Context().Done():
		return nil, errCountFailed
	}
	var doubt error
	for _, k := range c.dialect.counters {
		// Another call may have found out meanwhile, or the last sample may have run the model.
		if found, known := c.counts.recall(m); found != nil {
			return found, nil
		} else if known {
			return nil, errNotCounted
		}
		switch _, err := c.ask(r, k, k.promptOf("a")); {
		case err == nil:
			m.remember(k)
			return k, nil
		case errors.Is(err, errCountFailed), errors.Is(err, errRejected) && doubt == nil:
			doubt = err
		}
	}
	if doubt != nil {
		return nil, doubt
	}
	m.remember(nil)
	return nil, errNotCounted
}

// countAt returns the tokens to hold for the call's input, less the media that are left in c.media.
func (c *Call) countAt(r *http.Request, k *counter) (int64, error) {
	if k.fields != nil {
		prompt, rest := c.promptFor(k)
		if n, err := c.ask(r, k, prompt); err == nil {
			c.media -= c.images // they are in the count
			return n + n/countMargin + rest, nil
		}
		// Some counters fail on parts that a call may have, such as images, and can still count its text.
	}
	text, rest := c.allText()
	n, err := c.ask(r, k, k.promptOf(text))
	return n + n/countMargin + rest, err
}

// ask sends a prompt to a counter, with the headers and the query of a call.
func (c *Call) ask(call *http.Request, k *counter, prompt string) (tokens int64, err error) {
	r, body := call.Clone(call.Context()), k.body(c.model, prompt)
	r.URL.Path, r.URL.RawPath = k.pathFrom(c.route.base(call)), ""
	r.URL.RawQuery = withoutParameter(r.URL.RawQuery, "alt") // which asks Google for a stream
	r.RequestURI = r.URL.RequestURI()
	r.Body, r.GetBody, r.ContentLength, r.TransferEncoding, r.Trailer = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body)), nil, nil
	for _, name := range [...]string{"Expect", "Upgrade", "Idempotency-Key", "Content-Encoding", "X-Http-Method-Override"} {
		delete(r.Header, name)
	}
	r.Header.Set("Content-Length", strconv.Itoa(len(body)))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json")
	r.Header.Set("Accept-Encoding", "identity")

	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
			err = errCountFailed
		} else if cause != nil {
			panic(cause)
		}
	}()
	a := &countAnswer{header: http.Header{}}
	a.scanner = scanner{root: countPaths, listener: a}
	c.counts.upstream.ServeHTTP(a, r)
	a.WriteHeader(http.StatusOK)
	switch s := a.status; {
	case s == http.StatusOK && a.counts[total] > 0:
		return a.counts[total], nil
	case s == http.StatusOK && a.counts[input]+a.counts[output] > 0:
		c.counts.runsAnyPost.Store(true)
		c.charge(usage{plainInput: a.counts[input], output: a.counts[output]})
		return 0, errNotCounted
	case s == http.StatusNotFound, s == http.StatusMethodNotAllowed, s == http.StatusNotImplemented:
		return 0, errNotCounted
	case r.Context().Err() != nil, s == http.StatusRequestTimeout, s == http.StatusConflict, s == http.StatusTooManyRequests,
		s >= http.StatusInternalServerError:
		return 0, errCountFailed
	case s >= http.StatusBadRequest:
		return 0, errRejected
	}
	return 0, errNotCounted
}

// charge records usage that the caller has caused, whatever becomes of the call.
func (c *Call) charge(u usage) {
	report := c.asked
	report.Mode, report.Costs, report.CostsOnly = policy.Record, c.costsOf(u), true
	// The call's own decision reports whatever is wrong with the request.
	_ = c.policy.Decide(context.WithoutCancel(c.request.Context()), &report, new(policy.Decision))
}

// countPaths has each counter's count as the total, and the usage of an upstream that ran the model instead.
var countPaths = paths(map[string]slot{
	"input_tokens": total, "totalTokens": total, "count": total,
	"usage.prompt_tokens": input, "usage.input_tokens": input, "usageMetadata.promptTokenCount": input,
	"usage.completion_tokens": output, "usage.output_tokens": output, "usageMetadata.candidatesTokenCount": output,
})

// A countAnswer is a ResponseWriter that keeps only the figures, since vLLM sends every token as well.
type countAnswer struct {
	header  http.Header
	status  int
	scanner scanner
	counts  [content]int64
}

func (a *countAnswer) Header() http.Header { return a.header }

func (a *countAnswer) WriteHeader(status int) {
	if a.status < http.StatusOK {
		a.status = status
	}
}

func (a *countAnswer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	a.scanner.scanJSON(p)
	return len(p), nil
}

// Flush implements [http.Flusher], which handlers that stream take for granted.
func (*countAnswer) Flush() {}

func (a *countAnswer) found(s slot, number []byte) { a.counts[s], _ = amount(number, 1) }
func (*countAnswer) endDocument()                  {}
func (*countAnswer) endStream()                    {}
