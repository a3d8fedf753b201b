package llm_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/internal/testkit/modeltest"
	"github.com/tidegate/tidegate/policy"
)

func wantCounts(t *testing.T, provider *modeltest.Provider, want int64) {
	t.Helper()
	if got := provider.Counts.Load(); got != want {
		t.Errorf("%d requests to count, want %d", got, want)
	}
}

func TestCountDecidesAPromptWithMoreBytesThanTheLimit(t *testing.T) {
	const (
		chat   = `{"model":"small","max_tokens":50,"stream":true,"temperature":1,"messages":[{"role":"user","content":"%s"}]}`
		gemini = `{"system_instruction":{"parts":[{"text":"%s"}]},"contents":[],"generationConfig":{"maxOutputTokens":50}}`
	)
	for _, c := range []struct{ counter, path, body string }{
		{modeltest.OpenAI, chatPath, chat},
		{modeltest.OpenAI, "/v1/responses", `{"model":"small","max_output_tokens":50,"store":false,"input":"%s"}`},
		{modeltest.VLLM, chatPath, `{"model":"small","max_tokens":50,"messages":[],"documents":[{"text":"%s"}]}`},
		{modeltest.VLLM, "/v1/embeddings", `{"model":"small","input":["%s"]}`},
		{modeltest.Anthropic, messagesPath + "?beta=true", chat},
		{modeltest.Gemini, geminiPath + ":streamGenerateContent?alt=sse", gemini},
		{modeltest.Vertex, strings.Replace(modeltest.Vertex, "countTokens", "generateContent", 1), strings.Replace(gemini, "m_i", "mI", 1)},
	} {
		t.Run(c.counter+" for "+c.path, func(t *testing.T) {
			provider := &modeltest.Provider{Counter: c.counter}
			g := start(t, budget("10000/300d"), provider)
			want(t, g.post(c.path, fmt.Sprintf(c.body, strings.Repeat("#", 10_001))), 429, "never allows")
			var calls sync.WaitGroup
			for range 8 {
				calls.Go(func() { g.post(c.path, fmt.Sprintf(c.body, strings.Repeat("tide ", 9400)), "Accept-Encoding: gzip") })
			}
			calls.Wait()
			if billed := provider.Billed.Load(); billed < 9400 || billed > 9450 {
				t.Errorf("billed %d, want one call", billed)
			}
			g.wantUsed("tokens", provider.Billed.Load())
		})
	}
}

func TestFieldThatIsNotCountedIsHeldByItsBytes(t *testing.T) {
	g := start(t, budget("3000/day"), &modeltest.Provider{Counter: modeltest.Anthropic})
	want(t, g.post(messagesPath, say(1, `"max_tokens":9,"novelty":"`+strings.Repeat("#", 3000)+`",`)), 429, "never allows")
}

func TestCountedPromptWaitsOnlyForWhatItNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, body := start(t, budget("6000/min"), &modeltest.Provider{Counter: modeltest.Anthropic}), say(3200, `"max_tokens":100,`)
		want(t, g.post(messagesPath, body), 200, "High")
		wantRetry(t, g.post(messagesPath, body), true, 6*time.Second, 7*time.Second)
		time.Sleep(7 * time.Second)
		want(t, g.post(messagesPath, body), 200, "High")
		wantRetry(t, g.post(messagesPath, body), true, 55*time.Second, time.Minute) // too little is left to be worth a count
	})
}

func TestLongPromptsCanUseTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, body := &modeltest.Provider{Counter: modeltest.OpenAI}, say(4000, `"max_tokens":100,`)
		g := start(t, budget("100000/day"), provider)
		for range 20 {
			want(t, g.post(chatPath, body), 200, "High")
		}
		wantCounts(t, provider, 0) // so far the bytes fit
		for g.post(chatPath, body).Code == http.StatusOK {
			time.Sleep(time.Second)
		}
		if billed := provider.Billed.Load(); billed < 95_000 || billed > 100_000 {
			t.Errorf("billed %d of 100000", billed)
		}
		wantRetry(t, g.post(chatPath, body), false, 23*time.Hour, 24*time.Hour)
	})
}

func TestEstimateIsOnlyForAPromptThatWouldNeverGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := new(modeltest.Provider)
		g := start(t, budget("10000/day"), provider)
		want(t, g.post(chatPath, say(0, `"max_tokens":5000,`), "Want: 5000"), 200, "High")
		for range 30 {
			wantRetry(t, g.post(chatPath, say(1500, `"max_tokens":9,`)), false, 23*time.Hour, 24*time.Hour)
		}
		want(t, g.post(chatPath, say(2500, `"max_tokens":9,`)), 200, "High")
		wantCounts(t, provider, 2) // one sample for each kind of counter
	})
}

func TestCountsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, large := &modeltest.Provider{Counter: modeltest.Anthropic}, say(2000, `"max_tokens":9,`)
		g := start(t, "llm:\nrules: [{name: tokens, key: header.Team, limit: 1000/day, cost: tokens}]", provider)
		want(t, g.post(messagesPath, say(0, `"max_tokens":800,`), "Team: spent", "Want: 800"), 200, "High")
		wantRetry(t, g.post(messagesPath, large, "Team: spent"), false, 23*time.Hour, 24*time.Hour)
		want(t, g.post(messagesPath, say(2000, `"max_tokens":1001,`)), 429, "never allows")
		wantCounts(t, provider, 0)

		for range 100 {
			g.post(messagesPath, large, "Team: flood")
		}
		wantCounts(t, provider, 1+20)
		wantRetry(t, g.post(messagesPath, large, "Team: flood"), true, time.Second, time.Second)
		want(t, g.post(messagesPath, say(500, `"max_tokens":9,`), "Team: other"), 200, "High")
		for team := range 500 {
			g.post(messagesPath, large, fmt.Sprint("Team: ", team))
		}
		wantCounts(t, provider, 1+200)
	})
}

func TestOnlyKnownCallersAreCountedAndWithTheProvidersKey(t *testing.T) {
	t.Setenv("PROVIDER_KEY", "real-key")
	table := filepath.Join(t.TempDir(), "teams.csv")
	if err := os.WriteFile(table, []byte("key,team\nred-key,red\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	provider, large := &modeltest.Provider{Counter: modeltest.Anthropic}, say(2000, `"max_tokens":9,`)
	g := start(t, `tables: {teams: {file: `+table+`, by: header.X-Api-Key}}
attributes: {team: {from: teams.team, required: true}}
llm: {key: {env: PROVIDER_KEY}}
rules: [{name: teams, match: {path: /v1/**}, key: team, limit: 9/s}, {name: tokens, limit: 1000/day, cost: tokens}]`, provider)
	want(t, g.post(messagesPath, large, "X-Api-Key: guess"), 401, "")
	want(t, g.post("/unguarded"+messagesPath, large), 429, "")
	wantCounts(t, provider, 0)
	want(t, g.post(messagesPath, large, "Authorization: Bearer red-key", "Anthropic-Version: 1"), 429, "never allows")
	if h := provider.Last.Load().Header; h.Get("X-Api-Key") != "real-key" || h["Authorization"] != nil || h["Anthropic-Version"] == nil {
		t.Errorf("the count was sent %v", h)
	}
}

func TestFailedCountNeverFallsBackToTheEstimate(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for name, c := range map[string]struct {
		fail   http.HandlerFunc
		status int
		retry  string
	}{
		"busy":      {status(429), 503, "true"},
		"down":      {status(502), 503, "true"},
		"silent":    {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 503, "true"},
		"cut off":   {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 503, "true"},
		"not found": {status(404), 429, "false"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				provider, failing := &modeltest.Provider{Counter: modeltest.Anthropic}, true
				g := start(t, budget("3000/day"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if failing && r.ContentLength > 1000 {
						c.fail(w, r)
					} else {
						provider.ServeHTTP(w, r)
					}
				}))
				w := g.post(messagesPath, say(1000, `"max_tokens":9,`))
				if want(t, w, c.status, "count the prompt"); w.Header().Get("X-Should-Retry") != c.retry {
					t.Errorf("%v, want should retry: %s", w.Header(), c.retry)
				}
				g.wantUsed("tokens", 0)
				failing = false
				want(t, g.post(messagesPath, say(2500, `"max_tokens":9,`)), 200, "High")
			})
		})
	}
}

func TestOneCallersBadHeaderDoesNotHideTheCounter(t *testing.T) {
	provider := &modeltest.Provider{Counter: modeltest.Anthropic}
	g := start(t, budget("3000/day"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header["Anthropic-Beta"] != nil {
			http.Error(w, "no such beta", http.StatusBadRequest)
			return
		}
		provider.ServeHTTP(w, r)
	}))
	want(t, g.post(messagesPath, say(1000, `"max_tokens":9,`), "Anthropic-Beta: x"), 400, "no such beta")
	want(t, g.post(messagesPath, say(2500, `"max_tokens":9,`)), 200, "High")
}

func TestHandlerOfOneRouteIsSentNoCount(t *testing.T) {
	calls := 0
	g, mux := start(t, budget("3000/day"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls++
		_, _ = io.WriteString(w, "High")
	})), http.NewServeMux()
	mux.Handle("POST "+chatPath, g.handler)
	g.handler = mux
	if want(t, g.post(chatPath, say(1000, `"max_tokens":9,`)), 200, "High"); calls != 1 {
		t.Errorf("the handler had %d calls", calls)
	}
}

func TestObserverSeesTheWaitThatTheCallerIsTold(t *testing.T) {
	provider := new(modeltest.Provider)
	var waits []time.Duration
	g := start(t, budget("10000/300d"), provider, policy.WithObserver(func(d *policy.Decision) {
		if !d.Allowed() {
			waits = append(waits, d.RetryAfter)
		}
	}))
	wantRetry(t, g.post(chatPath, text(strings.Repeat("#", 20_000))), false, 0, 0)
	end := holdOpen(g, provider)
	g.post(chatPath, say(1, `"max_tokens":2000,`))
	end()
	if len(waits) != 2 || waits[0] != 0 || waits[1] > 2*time.Second {
		t.Errorf("the observer saw %v", waits)
	}
}
