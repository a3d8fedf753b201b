package llm_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/policy"
)

const (
	chatPath     = "/v1/chat/completions"
	messagesPath = "/v1/messages"
	geminiPath   = "/v1beta/models/small"

	prices = "llm: {prices: {small: {input: 0.50, output: 2.00, cached_input: 0.05}}}\n"
	// roomy has a rule for each cost, with room for any call.
	roomy = `rules:
  - {name: tokens, limit: 1000000/month, cost: tokens}
  - {name: input, limit: 1000000/month, cost: input_tokens}
  - {name: usd, limit: $100/month}
`
)

// A gateway is the middleware in front of a provider, with no network.
type gateway struct {
	t       *testing.T
	policy  *policy.Policy
	handler http.Handler
}

func start(t *testing.T, rules string, provider http.Handler, opts ...policy.Option) *gateway {
	t.Helper()
	p, err := policy.Parse("rules.yaml", []byte(rules), opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	limit, err := httplimit.FromPolicy(p, httplimit.WithTokenCounter(provider))
	if err != nil {
		t.Fatal(err)
	}
	return &gateway{t, p, limit(provider)}
}

func request(method, path, body string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func (g *gateway) serve(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	g.handler.ServeHTTP(w, r)
	return w
}

func (g *gateway) post(path, body string, headers ...string) *httptest.ResponseRecorder {
	return g.serve(request(http.MethodPost, path, body, headers...))
}

// used returns what a rule with no key has counted.
func (g *gateway) used(rule string) int64 {
	g.t.Helper()
	state, err := g.policy.Inspect(g.t.Context(), rule, "")
	if err != nil {
		g.t.Fatal(err)
	}
	return state.Limits[0].Limit - state.Limits[0].Remaining
}

func (g *gateway) wantUsed(rule string, want int64) {
	g.t.Helper()
	if got := g.used(rule); got != want {
		g.t.Errorf("rule %s counted %d, want %d", rule, got, want)
	}
}

func want(t *testing.T, w *httptest.ResponseRecorder, status int, text string) {
	t.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		t.Errorf("%d %.400s\nwant %d with %q", w.Code, w.Body, status, text)
	}
}

// say returns a call for OpenAI's chat or Anthropic's messages, with so many tokens and some more fields.
func say(tokens int, more string) string {
	return fmt.Sprintf(`{"model":"small",%s"messages":[{"role":"user","content":"%s"}]}`, more, strings.Repeat("tide ", tokens))
}

// recite answers with a text, in pieces of a size.
func recite(contentType, text string, size int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
			_, _ = io.WriteString(w, rest[:min(size, len(rest))])
		}
	}
}
