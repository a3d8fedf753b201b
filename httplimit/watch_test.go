package httplimit_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

// sendRecovering returns the handler's panic, if any.
func sendRecovering(h http.Handler, r *http.Request) (cause any) {
	defer func() { cause = recover() }()
	send(h, r)
	return nil
}

type slowReader struct{}

func (slowReader) Read([]byte) (int, error) {
	time.Sleep(2 * time.Second)
	return 0, io.EOF
}

// ending is one way for a request to end. The client hangs up, or its deadline passes, at one second.
type ending struct {
	handler           http.HandlerFunc
	hangUp, timeOut   bool
	failure, refunded bool
}

func after(wait time.Duration, then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(wait)
		then(w, r)
	}
}

func whenEnded(then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		then(w, r)
	}
}

func silent(http.ResponseWriter, *http.Request) {}

func streaming(contentType string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.(http.Flusher).Flush()
		time.Sleep(time.Minute)
	}
}

var endings = map[string]ending{
	"200":                {handler: hello, refunded: true},
	"200 unsaid":         {handler: silent, refunded: true},
	"401":                {handler: answering(401)},
	"500":                {handler: answering(500), failure: true},
	"501":                {handler: answering(501)},
	"505":                {handler: answering(505)},
	"slow":               {handler: after(2*time.Second, hello), failure: true, refunded: true},
	"panic":              {handler: func(http.ResponseWriter, *http.Request) { panic("oops") }, failure: true},
	"hung up on, silent": {handler: whenEnded(silent), hangUp: true},
	"hung up on, 500":    {handler: whenEnded(answering(500)), hangUp: true},
	"hung up on, 200":    {handler: whenEnded(hello), hangUp: true, refunded: true},
	"timed out, silent":  {handler: whenEnded(silent), timeOut: true, failure: true},
	"events":             {handler: streaming("text/event-stream"), refunded: true},
	"long stream":        {handler: streaming("application/x-ndjson"), refunded: true},
	"slow upload":        {handler: func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }, refunded: true},
	"long stream of chunks": {refunded: true, handler: func(w http.ResponseWriter, _ *http.Request) {
		for range 5 {
			w.(http.Flusher).Flush()
			time.Sleep(time.Second)
		}
	}},
	"103, then 401": {handler: func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusUnauthorized)
	}},
	"200, then panic": {failure: true, handler: func(w http.ResponseWriter, r *http.Request) {
		hello(w, r)
		panic("oops")
	}},
}

func TestHowARequestEnds(t *testing.T) {
	for name, e := range endings {
		// then ends one request under a rule, and returns the answer to the next.
		then := func(t *testing.T, rule string) *httptest.ResponseRecorder {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if e.hangUp {
				time.AfterFunc(time.Second, cancel)
			} else if e.timeOut {
				ctx, cancel = context.WithTimeout(ctx, time.Second)
				defer cancel()
			}
			limit := fromRules(t, "rules: [{name: r, "+rule+"}]")
			sendRecovering(limit(e.handler), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", slowReader{}))
			return send(limit(hello), request("/"))
		}
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if then(t, "concurrency: 1").Code != http.StatusOK {
					t.Error("the slot was not freed")
				}
				if opened := then(t, "breaker: {min_requests: 1, slow: 500ms, window: 1h}").Code == 503; opened != e.failure {
					t.Errorf("breaker opened: %t", opened)
				}
				if refunded := then(t, "limit: 1/day, refund_on: [200]").Code == 200; refunded != e.refunded {
					t.Errorf("refunded: %t", refunded)
				}
			})
		})
	}
}

func TestAPanicPassesThrough(t *testing.T) {
	h := fromRules(t, "rules: [{name: r, concurrency: 1}]")(endings["panic"].handler)
	if cause := sendRecovering(h, request("/")); cause != "oops" {
		t.Errorf("recovered %v", cause)
	}
}

func TestAStreamKeepsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := fromRules(t, "rules: [{name: r, concurrency: 1}]")
		go send(limit(streaming("text/event-stream")), request("/"))
		time.Sleep(59 * time.Second)
		wantAnswer(t, send(limit(hello), request("/")), 503, `RateLimit-Policy: "r";q=1;qu="concurrent-requests"`)
		time.Sleep(2 * time.Second)
		wantAnswer(t, send(limit(hello), request("/")), 200)
	})
}

func TestTheWriterKeepsItsAbilities(t *testing.T) {
	server := httptest.NewServer(fromRules(t, "rules: [{name: r, concurrency: 1}]")(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
			t.Error(err)
		}
		conn, _, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 418 Hijacked\r\n\r\n")
	})))
	defer server.Close()
	res, err := http.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusTeapot {
		t.Errorf("status %d", res.StatusCode)
	}
}
