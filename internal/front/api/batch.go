package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidegate/tidegate/internal/front/api/wire"
	"github.com/tidegate/tidegate/internal/front/reply"
	"github.com/tidegate/tidegate/policy"
)

// batch is the body of /v1/batch. Each check is read apart, so that a bad one spoils no other.
type batch struct {
	Checks     checks `json:"checks"`
	TimeoutMS  amount `json:"timeout_ms"`
	SkipQueues bool   `json:"skip_queues"`
	AnyOrder   bool   `json:"any_order"`

	calls []*call // of the checks that are open
}

// maxKeptCheck bounds each buffer of a pooled batch, which could otherwise hold a large one in every place.
const maxKeptCheck = 4 << 10

func (b *batch) release() {
	for i, text := range b.Checks {
		if cap(text) > maxKeptCheck {
			b.Checks[i] = nil
		}
	}
	batches.Put(b)
}

// checks holds the text of each check and then, in its place, that of its result.
type checks [][]byte

func (c *checks) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	switch start, err := dec.ReadToken(); {
	case err != nil:
		return err
	case start.Kind() != '[':
		return errors.New("must be a list")
	}
	for *c = (*c)[:0]; dec.PeekKind() != ']'; {
		text, err := dec.ReadValue()
		n := len(*c)
		switch {
		case err != nil:
			return err
		case n == wire.MaxChecks:
			return fmt.Errorf("a batch may have at most %d", wire.MaxChecks)
		case n == cap(*c):
			*c = append(*c, nil)
		}
		*c = (*c)[:n+1]
		(*c)[n] = append((*c)[n][:0], text...)
	}
	_, err := dec.ReadToken()
	return err
}

var (
	batches = sync.Pool{New: func() any { return new(batch) }}
	// These faults are left to be found in the check that has them.
	leniently = json.JoinOptions(strictly, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
)

func (a *API) batch(w http.ResponseWriter, r *http.Request) {
	b := batches.Get().(*batch)
	defer b.release()
	if *b = (batch{Checks: b.Checks[:0], calls: b.calls}); !readJSON(w, r, b, wire.MaxBatchBytes, leniently) {
		return
	}
	ctx, cancel := b.TimeoutMS.bound(r.Context())
	defer cancel()
	b.calls = slices.Grow(b.calls[:0], len(b.Checks))[:len(b.Checks)]
	a.Policy.DecideEach(ctx, b, b.AnyOrder)

	buf := newBuffer()
	defer buffers.Put(buf)
	buf.WriteString(`{"results":[`)
	for i, result := range b.Checks {
		if i > 0 {
			buf.WriteByte(',')
		}
		buf.Write(result)
	}
	buf.WriteString("]}")
	w.Header().Set("Content-Length", strconv.Itoa(buf.Len()+len("\n"))) // or a long answer is chunked
	writeBody(w, http.StatusOK, buf)
}

// Len implements [policy.Checks].
func (b *batch) Len() int { return len(b.Checks) }

// Open reads a check, or writes over it why it cannot be read.
func (b *batch) Open(ctx context.Context, i int) (context.Context, *policy.Request, *policy.Decision) {
	c := newCall()
	if status, detail := readCheck(b.Checks[i], &c.question); status != http.StatusOK {
		calls.Put(c)
		b.Checks[i] = failed(b.Checks[i], status, detail)
		return ctx, nil, nil
	}
	ctx = c.begin(ctx)
	b.calls[i], c.request.SkipQueues = c, b.SkipQueues
	return ctx, &c.request, &c.decision
}

func readCheck(check []byte, q *Question) (status int, detail string) {
	switch {
	case len(check) > maxBodyBytes:
		return http.StatusRequestEntityTooLarge, fmt.Sprintf("the check is larger than %d bytes", maxBodyBytes)
	case jsontext.Value(check).Kind() != '{':
		return http.StatusBadRequest, "a check must be a JSON object"
	}
	if err := json.Unmarshal(check, q, strictly); err != nil {
		return http.StatusBadRequest, explain(err)
	}
	return http.StatusOK, ""
}

// Close writes a check's result over it.
func (b *batch) Close(i int, err error) {
	c := b.calls[i]
	c.end(err)
	b.Checks[i], b.calls[i] = c.result(b.Checks[i], err), nil
	calls.Put(c)
}

// result writes the call's [wire.Result] over check.
func (c *call) result(check []byte, err error) []byte {
	if errors.Is(err, policy.ErrSkipped) {
		return append(check[:0], `{"allowed":false,"skipped":true}`...)
	} else if err != nil {
		status, detail := reply.Explain(err)
		return failed(check, status, detail)
	}
	describe(&c.answer, &c.decision)
	text := appendAnswer(check[:0], &c.answer)
	text = append(text[:len(text)-1], `,"status":`...) // in place of the closing brace
	return append(strconv.AppendInt(text, int64(c.decision.Outcome.HTTPStatus()), 10), '}')
}

func failed(check []byte, status int, detail string) []byte {
	text := strconv.AppendInt(append(check[:0], `{"allowed":false,"status":`...), int64(status), 10)
	text, _ = jsontext.AppendQuote(append(text, `,"error":`...), detail) // it replaces what is not UTF-8
	return append(text, '}')
}
