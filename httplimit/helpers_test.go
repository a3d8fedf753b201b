package httplimit_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/policy"
)

var hello = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })

func newLimiter(t testing.TB, limit tidegate.Limit, opts ...tidegate.Option) *tidegate.Limiter {
	t.Helper()
	lim, err := tidegate.New(limit, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return lim
}

func newPolicy(t testing.TB, rules string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("rules.yaml", []byte(rules))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func fromRules(t testing.TB, rules string, opts ...httplimit.PolicyOption) func(http.Handler) http.Handler {
	t.Helper()
	limit, err := httplimit.FromPolicy(newPolicy(t, rules), opts...)
	if err != nil {
		t.Fatal(err)
	}
	return limit
}

// request makes a GET with headers written as "Name: value". The header Peer gives the socket's address.
func request(target string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	for _, line := range headers {
		if name, value, _ := strings.Cut(line, ": "); name == "Peer" {
			r.RemoteAddr = value
		} else {
			r.Header.Add(name, value)
		}
	}
	return r
}

func send(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// wantAnswer checks the status, and headers written as "Name: value". An empty value means absent.
func wantAnswer(t *testing.T, w *httptest.ResponseRecorder, status int, headers ...string) {
	t.Helper()
	if w.Code != status {
		t.Fatalf("status %d, want %d; body %s", w.Code, status, w.Body)
	}
	for _, line := range headers {
		name, want, _ := strings.Cut(line, ": ")
		if got := strings.Join(w.Header().Values(name), ", "); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
