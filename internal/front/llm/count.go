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
	"strings"
	"sync"
	"time"

	"github.com/tidegate/tidegate"
)

const (
	countTimeout = 15 * time.Second
	// A count is held with one part in countMargin more. Anthropic says that its may be off by "a small amount".
	countMargin = 50
	// Which counter a model has is remembered for counterLife, and for at most maxCounters models and credentials.
	counterLife, maxCounters = 10 * time.Minute, 4096
)

// The counts that a node asks for, on behalf of one key of a rule and of all.
var (
	countsPerKey = tidegate.Limit{Count: 1, Per: time.Second, Burst: 20}
	countsInAll  = tidegate.Limit{Count: 20, Per: time.Second, Burst: 200}
)

var (
	errCountFailed   = &fault{http.StatusServiceUnavailable, "the provider did not count the prompt's tokens; try again in 1s"}
	errTooManyCounts = &fault{http.StatusTooManyRequests, "too many prompts need counting; try again in 1s"}
	errNoCounter     = errors.New("the upstream cannot count")
)

// A rejection is the status of an answer that has no count, and that asking again would not change.
type rejection int

func (r rejection) Error() string {
	return fmt.Sprintf("the provider answered %d when asked to count the prompt", int(r))
}

// isOfRequest reports whether the status may be for something that one caller sent, such as a header.
func (r rejection) isOfRequest() bool {
	return r >= http.StatusBadRequest && r != http.StatusNotFound && r != http.StatusMethodNotAllowed && r != http.StatusNotImplemented
}

// Counts is what one front end knows of its upstream's counters, and bounds how often it asks them.
// The zero value is ready.
type Counts struct {
	mu          sync.Mutex
	perKey, all *tidegate.Limiter
	known       map[upstreamID]knownCounter
}

// An upstreamID is a digest of all that may decide which counter a call has.
type upstreamID [sha256.Size]byte

type knownCounter struct {
	counter *counter // nil if there is none
	until   time.Time
}

func (cs *Counts) mayAsk(ctx context.Context, key string) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	// The limits are valid, and in memory at a cost of 1 there are no errors.
	if cs.all == nil {
		cs.perKey, _ = tidegate.New(countsPerKey)
		cs.all, _ = tidegate.New(countsInAll)
	}
	d, _ := cs.perKey.Allow(ctx, key)
	if d.Allowed {
		d, _ = cs.all.Allow(ctx, "")
	}
	return d.Allowed
}

func (cs *Counts) recall(id upstreamID) (k *counter, known bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	entry := cs.known[id]
	return entry.counter, time.Now().Before(entry.until)
}

func (cs *Counts) remember(id upstreamID, k *counter) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.known == nil || len(cs.known) >= maxCounters {
		cs.known = map[upstreamID]knownCounter{}
	}
	cs.known[id] = knownCounter{k, time.Now().Add(counterLife)}
}

// count has the upstream count the call's input, on behalf of a key. The error is [errNoCounter], a
// [rejection] of this prompt, or a fault that may pass.
func (c *Call) count(key string) (int64, error) {
	if pattern := c.request.Pattern; pattern != "" && !strings.HasSuffix(pattern, "/") {
		return 0, errNoCounter // A router chose the handler for this path, and it would take a count for a call.
	}
	ctx, cancel := context.WithTimeout(c.request.Context(), countTimeout)
	defer cancel()
	r := c.request.Clone(ctx)
	if c.rules.LLM.Key != nil {
		c.swapKey(r)
	}
	// A model may be missing for one key alone.
	id := sha256.Sum256(fmt.Appendf(nil, "%p%q", c.dialect, []string{r.Host, c.route.base(r), r.URL.RawQuery, c.model, r.Header.Get("X-Api-Key"), callerKey(r)}))
	k, known := c.counts.recall(id)
	switch {
	case known && k == nil:
		return 0, errNoCounter
	case !c.counts.mayAsk(ctx, key):
		return 0, errTooManyCounts
	case !known:
		var err error
		if k, err = c.findCounter(r, id); err != nil {
			return 0, err
		}
	}
	prompt, rest := c.promptFor(k)
	n, err := c.ask(r, k, prompt)
	if err != nil {
		return 0, err
	}
	if k.fields != nil {
		c.media -= c.images // they are in the count
	}
	return n + n/countMargin + rest, nil
}

// findCounter tries the dialect's counters with a sample. With the call's own prompt, a caller could
// make an upstream seem to have none, and so be held to an estimate.
func (c *Call) findCounter(r *http.Request, id upstreamID) (*counter, error) {
	certain := true
	for _, k := range c.dialect.counters {
		_, err := c.ask(r, k, k.sample)
		if err == nil {
			c.counts.remember(id, k)
			return k, nil
		}
		status, rejected := errors.AsType[rejection](err)
		if !rejected {
			return nil, err
		}
		certain = certain && !status.isOfRequest()
	}
	if certain {
		c.counts.remember(id, nil)
	}
	return nil, errNoCounter
}

// ask sends a prompt to a counter, with the headers and the query of a call.
func (c *Call) ask(call *http.Request, k *counter, prompt string) (tokens int64, err error) {
	r, body := call.Clone(call.Context()), k.body(c.model, prompt)
	r.URL.Path, r.URL.RawPath = k.pathFrom(c.route.base(call)), ""
	r.URL.RawQuery = withoutParameter(r.URL.RawQuery, "alt") // which asks Google for a stream
	r.RequestURI = r.URL.RequestURI()
	r.Body, r.GetBody, r.ContentLength, r.TransferEncoding, r.Trailer = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body)), nil, nil
	for _, name := range [...]string{"Expect", "Upgrade", "Idempotency-Key", "Content-Encoding"} {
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
	a.scanner = scanner{root: k.answer, listener: a}
	c.upstream.ServeHTTP(a, r)
	a.WriteHeader(http.StatusOK)
	switch s := a.status; {
	case s == http.StatusOK && a.tokens > 0:
		return a.tokens, nil
	case r.Context().Err() != nil, s == http.StatusRequestTimeout, s == http.StatusConflict, s == http.StatusTooManyRequests,
		s >= http.StatusInternalServerError && s != http.StatusNotImplemented:
		return 0, errCountFailed
	}
	return 0, rejection(a.status)
}

// A countAnswer is a ResponseWriter that keeps only the count, since vLLM sends every token as well.
type countAnswer struct {
	header  http.Header
	status  int
	scanner scanner
	tokens  int64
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

func (a *countAnswer) found(_ slot, number []byte) { a.tokens, _ = amount(number, 1) }
func (*countAnswer) endDocument()                  {}
func (*countAnswer) endStream()                    {}
