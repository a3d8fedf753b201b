package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"time"
)

// maxResponseHead is what [http.Transport] allows, for a response's head and those of its interim responses.
const maxResponseHead = 10 << 20

var errSwitched = errors.New("the upstream switched protocols unasked")

// directTransport sends a plain request and reads its answer on the caller's goroutine. An
// [http.Transport] hands each exchange to two others, which is a quarter of a proxy's work.
type directTransport struct {
	conns   *connPool
	timeout time.Duration
	others  http.RoundTripper // for the requests that are not plain
}

// isPlain reports whether all of r can be written before any answer is read.
func isPlain(r *http.Request) bool {
	return (r.Body == nil || hasSmallBody(r)) && r.Header["Upgrade"] == nil
}

func (t *directTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !isPlain(r) || r.Context().Err() != nil {
		return t.others.RoundTrip(r)
	}
	for {
		c, reused, err := t.conns.get(r.Context())
		if err != nil {
			return nil, err
		}
		body := &directBody{conn: c, conns: t.conns, ctx: r.Context()}
		body.stopWatching = context.AfterFunc(r.Context(), c.close)
		res, err := t.exchange(c, r)
		if err == nil {
			body.reader, body.reusable = res.Body, !res.Close
			if res.Body == http.NoBody {
				body.end(true)
			} else {
				res.Body = body
			}
			return res, nil
		}
		body.end(false)
		switch {
		case r.Context().Err() != nil:
			return nil, r.Context().Err()
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, errors.Join(context.DeadlineExceeded, err)
		case !reused || c.head.N < maxResponseHead || !isRepeatable(r):
			return nil, err
		}
		// The upstream closed an idle connection just as it was taken.
	}
}

// isRepeatable reports whether r may be sent again, by the rule of [http.Transport].
func isRepeatable(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return r.Body == nil
	}
	return r.Body == nil && (r.Header["Idempotency-Key"] != nil || r.Header["X-Idempotency-Key"] != nil)
}

func (t *directTransport) exchange(c *conn, r *http.Request) (*http.Response, error) {
	c.head.N = maxResponseHead
	if t.timeout > 0 {
		c.deadline.Set(time.Now().Add(t.timeout))
		defer c.deadline.Set(time.Time{})
	}
	if err := cmp.Or(r.Write(c.writer), c.writer.Flush()); err != nil {
		return nil, err
	}
	for {
		res, err := http.ReadResponse(c.reader, r)
		switch {
		case err != nil:
			return nil, err
		case res.StatusCode == http.StatusSwitchingProtocols:
			return nil, errSwitched
		case res.StatusCode >= http.StatusOK:
			c.head.N = math.MaxInt64
			return res, nil
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(res.StatusCode, textproto.MIMEHeader(res.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// directBody holds its connection until it has been read or closed.
type directBody struct {
	reader       io.Reader
	ctx          context.Context
	conn         *conn
	conns        *connPool
	reusable     bool
	stopWatching func() bool
	err          error // once it has ended
}

func (b *directBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.reader.Read(p)
	if err != nil {
		whole := errors.Is(err, io.EOF)
		if b.end(whole); !whole {
			err = cmp.Or(b.ctx.Err(), err)
		}
		b.err = err
	}
	return n, err
}

// Close hangs up on a body that is unfinished, where that of [http.ReadResponse] would read it all.
func (b *directBody) Close() error {
	if b.err == nil {
		b.end(false)
		b.err = http.ErrBodyReadAfterClose
	}
	return nil
}

func (b *directBody) end(whole bool) {
	if b.stopWatching() && whole && b.reusable && b.conn.reader.Buffered() == 0 {
		b.conns.put(b.conn)
	} else {
		b.conn.close()
	}
}
