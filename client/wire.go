package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/front/api/wire"
)

// ErrUnreachable is for a server that did not answer in time, or for which a load balancer
// answered. Whether the request was charged is unknown.
var ErrUnreachable = errors.New("the server is unreachable")

// Error is the server's word that it will not do what was asked, as for a wrong token or a cost
// that can never fit. The fallback does not hide it.
type Error struct {
	Status int
	Detail string
}

func (e *Error) Error() string { return fmt.Sprintf("tidegate answered %d: %s", e.Status, e.Detail) }

// These are the schemas of api/openapi.yaml.
type (
	question struct {
		Attributes map[string]string `json:"attributes,omitempty"`
		Cost       int64             `json:"cost,omitempty"`
		Costs      map[string]int64  `json:"costs,omitempty"`
		TimeoutMS  int64             `json:"timeout_ms,omitempty"`
		TTLMS      int64             `json:"ttl_ms,omitempty"`
	}
	settlement struct {
		Ticket string           `json:"ticket"`
		Cost   *int64           `json:"cost,omitempty"`
		Costs  map[string]int64 `json:"costs,omitempty"`
	}
	release struct {
		Slot   string `json:"slot"`
		Status int    `json:"status,omitempty"`
	}
	answer struct {
		wire.Answer
		Detail  string        `json:"detail"`  // of a problem
		Results []wire.Result `json:"results"` // of a batch

		status int
	}
)

// read reports whether text is JSON that fits an answer.
func (a *answer) read(text []byte) bool {
	if results, ok := scanResults(text); ok {
		a.Results = results
		return true
	}
	return json.Unmarshal(text, a) == nil
}

func (a *answer) decision() Decision {
	d := Decision{
		Allowed: a.Allowed, Status: a.status, RetryAfter: time.Duration(a.RetryAfterMS) * time.Millisecond,
		Shut: a.Shut, Degraded: a.Degraded, Unenforced: a.Unenforced,
	}
	d.Limits = slices.Grow(d.Limits, len(a.Limits))
	for _, l := range a.Limits {
		d.Limits = append(d.Limits, Limit{
			Name: l.Name, Limit: orUnbounded(l.Limit), Remaining: orUnbounded(l.Remaining),
			ResetAfter: time.Duration(l.ResetAfterMS) * time.Millisecond, Reason: l.Reason, Unlimited: l.Unlimited,
		})
	}
	return d
}

func orUnbounded(n *int64) int64 {
	if n == nil {
		return math.MaxInt64
	}
	return *n
}

// ask posts a question, unless the server is known to be gone.
func (c *Client) ask(ctx context.Context, verb string, req Request, ttl time.Duration) (answer, error) {
	if err := cmp.Or(ctx.Err(), c.health.admit()); err != nil {
		return answer{}, err
	}
	patience := c.config.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline))
	}
	q := question{req.Attributes, req.Cost, req.Costs, serversShare(patience), (ttl + time.Millisecond - 1).Milliseconds()}
	var a answer
	var err error
	if verb == "check" {
		a, err = c.check(ctx, q)
	} else {
		a, err = c.post(ctx, verb, q)
	}
	if err != nil && ctx.Err() != nil {
		// Or callers whose deadlines are shorter than Timeout would never reach the fallback.
		if errors.Is(ctx.Err(), context.DeadlineExceeded) && patience >= fairPatience {
			c.health.record(err)
		}
		return answer{}, ctx.Err()
	}
	c.health.record(err)
	if problem, ok := errors.AsType[*Error](err); ok && problem.Status == http.StatusServiceUnavailable {
		// The server is there but has no room, which is a refusal.
		return answer{Answer: wire.Answer{RetryAfterMS: 1000}, status: problem.Status}, nil
	}
	return a, err
}

// serversShare returns timeout_ms. The server is told to give up before we do, or a long queue would look like an outage.
func serversShare(patience time.Duration) int64 { return max(patience.Milliseconds()*3/4, 1) }

// tell posts what must reach the server even if the work was cancelled.
func (c *Client) tell(ctx context.Context, verb string, body any) error {
	_, err := c.post(context.WithoutCancel(ctx), verb, body)
	return err
}

func (c *Client) post(ctx context.Context, verb string, body any) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	sent, _ := json.Marshal(body) // Strings and numbers always encode.
	return c.exchange(ctx, verb, sent)
}

const maxAnswerBytes = 4 << 20

func (c *Client) exchange(ctx context.Context, verb string, sent []byte) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base.JoinPath("v1", verb).String(), bytes.NewReader(sent))
	if err != nil {
		return answer{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.config.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.config.Token)
	}
	var body bytes.Buffer
	res, err := c.http.Do(req)
	if err == nil {
		defer res.Body.Close()
		body.Grow(int(min(res.ContentLength, maxAnswerBytes)) + bytes.MinRead)
		_, err = body.ReadFrom(io.LimitReader(res.Body, maxAnswerBytes))
	}
	if err != nil {
		return answer{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}

	a, text := answer{status: res.StatusCode}, body.Bytes()
	switch parsed, kind := a.read(text), res.Header.Get("Content-Type"); {
	case parsed && kind == "application/json" && (a.Limits != nil || a.status == http.StatusOK):
		return a, nil
	case parsed && kind == "application/problem+json" && !isGatewayFault(a.status):
		return answer{}, &Error{a.status, a.Detail}
	case a.status >= http.StatusInternalServerError:
		return answer{}, fmt.Errorf("%w: %s", ErrUnreachable, res.Status)
	}
	return answer{}, &Error{a.status, fmt.Sprintf("not an answer of tidegate serve: %.80q", text)}
}

// isGatewayFault reports whether only something in front of the server would answer so.
func isGatewayFault(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusGatewayTimeout
}
