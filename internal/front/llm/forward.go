package llm

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/tidegate/tidegate/internal/decide/body"
	"github.com/tidegate/tidegate/policy"
)

// capHeader tells a caller that its output cap was lowered, and to what.
const capHeader = "Tidegate-Output-Cap"

func (c *Call) readBody(r *http.Request) (err error) {
	most := c.rules.LLM.MaxBody
	c.sent, c.claim.most = body.Of(r), c.rules.LLM.MaxBuffered
	if r.ContentLength <= most && !c.claim.hasRoomFor(r.ContentLength) {
		return errBuffersFull
	}
	switch c.data, err = c.sent.BytesCounted(most, &c.claim); {
	case c.claim.refused:
		return errBuffersFull
	case errors.Is(err, policy.ErrBodyTooLarge):
		return &fault{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes, which is llm.max_body", most)}
	case err != nil:
		return invalid("the body is cut short or wrongly framed")
	}
	return nil
}

// Forward returns a handler that sends an allowed call on to next, and reads its answer.
func (c *Call) Forward(next http.Handler, d *policy.Decision) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m := &c.meter
		m.ResponseWriter, m.call = w, c
		hasKey := c.provider != nil && c.rules.LLM.Key != nil && r.Method != http.MethodOptions
		if hasKey && !c.isVouchedFor(d.Limits) {
			c.Fail(m, r, errUnknownCaller)
			return
		}
		r = r.WithContext(r.Context())
		r.Header = maps.Clone(r.Header)
		if hasKey {
			c.swapKey(r)
		}
		m.watch(c, d)
		if m.scanners != nil {
			r.Header.Set("Accept-Encoding", "identity")
		}
		if c.dialect != nil {
			c.restoreBody(w, r)
		}
		next.ServeHTTP(m, r)
		m.finish()
	})
}

// restoreBody gives r the body that was read, with the changes that metering needs.
func (c *Call) restoreBody(w http.ResponseWriter, r *http.Request) {
	var edits []edit
	if c.meter.hidesUsage {
		edits = append(edits, c.body.set(c.dialect.askUsage, "true"))
	}
	if c.sentCap < c.outputCap {
		edits = append(edits, c.dialect.capEdits(c.body, c.sentCap)...)
		w.Header().Set(capHeader, strconv.FormatInt(c.sentCap, 10))
	}
	data := apply(c.data, edits)
	c.data, c.body, c.fileEnds = nil, object{}, nil
	c.sent.Release()
	c.meter.upload.rest, c.meter.upload.claim = data, &c.claim
	r.Body, r.ContentLength, r.TransferEncoding = &c.meter.upload, int64(len(data)), nil
	r.Header.Set("Content-Length", strconv.Itoa(len(data)))
	delete(r.Header, "Expect")
	delete(r.Header, "Upgrade")
}

// upload is a body that lets go of its memory once it is read, since its answer may stream for minutes.
type upload struct {
	rest  []byte
	claim *claim
	sent  atomic.Bool // a transport reads on a goroutine of its own
}

func (u *upload) Read(p []byte) (int, error) {
	n := copy(p, u.rest)
	if u.rest = u.rest[n:]; len(u.rest) > 0 {
		return n, nil
	}
	u.rest = nil
	u.claim.release()
	u.sent.Store(true)
	return n, io.EOF
}

func (u *upload) Close() error { return nil }
