package llm_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/httplimit"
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

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

// failCounts returns a provider whose counts of more than a size go to fail, while that is not nil.
func failCounts(size int64, fail *http.HandlerFunc) http.HandlerFunc {
	provider := &modeltest.Provider{Counter: modeltest.Anthropic}
	return func(w http.ResponseWriter, r *http.Request) {
		if *fail != nil && r.URL.Path == modeltest.Anthropic && r.ContentLength > size {
			(*fail)(w, r)
		} else {
			provider.ServeHTTP(w, r)
		}
	}
}

func TestEstimateStandsInOnlyWhileCountsKeepFailing(t *testing.T) {
	for name, failure := range map[string]http.HandlerFunc{
		"busy":    status(429),
		"down":    status(502),
		"silent":  func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"cut off": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		for _, size := range []int64{0, 1000} { // the sample fails too, or only the prompt
			t.Run(fmt.Sprint(name, " over ", size), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					fail, small, large := failure, say(1000, `"max_tokens":9,`), say(2500, `"max_tokens":9,`)
					g := start(t, budget("3000/min"), failCounts(size, &fail))
					want(t, g.post(messagesPath, small), 503, "did not count")
					time.Sleep(10 * time.Second)
					if name != "silent" {
						want(t, g.post(messagesPath, small), 503, "did not count")
					}
					g.wantUsed("tokens", 0)
					time.Sleep(20 * time.Second)
					want(t, g.post(messagesPath, large), 429, "cannot be counted")
					want(t, g.post(messagesPath, small), 200, "High")

					fail = nil
					time.Sleep(time.Minute)
					want(t, g.post(messagesPath, large), 200, "High")
					fail = failure
					time.Sleep(time.Minute)
					want(t, g.post(messagesPath, small), 503, "did not count")
				})
			})
		}
	}
}

func TestPromptThatTheCounterRejectsIsEstimated(t *testing.T) {
	for _, fail := range []http.HandlerFunc{status(401), status(404), status(413), recite("text/html", "<p>Hello", 9)} {
		for _, size := range []int64{0, 1000} {
			g := start(t, budget("3000/300d"), failCounts(size, &fail))
			want(t, g.post(messagesPath, text(strings.Repeat("#", 3000))), 429, "cannot be counted")
			want(t, g.post(messagesPath, say(1000, `"max_tokens":9,`)), 200, "High")
		}
	}
}

func TestTextIsCountedWhenTheCounterFailsOnAnImage(t *testing.T) {
	const call = `{"model":"small","max_tokens":9,"messages":[{"role":"user","content":[` +
		`{"type":"image","source":{"type":"base64","data":"AAAA"}},{"type":"text","text":"\ud83d%s"}]}]}`
	provider := &modeltest.Provider{Counter: modeltest.Anthropic}
	g := start(t, budget("10000/300d"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == modeltest.Anthropic && (bytes.Contains(body, []byte("AAAA")) || bytes.Contains(body, []byte(`\ud83d`))) {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		provider.ServeHTTP(w, r)
	}))
	want(t, g.post(messagesPath, fmt.Sprintf(call, strings.Repeat("tide ", 9000))), 429, "never allows") // the image is held too
	want(t, g.post(messagesPath, fmt.Sprintf(call, strings.Repeat("tide ", 8000))), 200, "High")
}

func TestUpstreamThatRunsAnyPostIsSampledOnceAndCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		g := start(t, budget("3000/day"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			runs.Add(1)
			time.Sleep(time.Second)
			recite("application/json", `{"choices":[{}],"usage":{"prompt_tokens":8,"completion_tokens":200}}`, 99)(w, r)
		}))
		var calls sync.WaitGroup
		for i := range 10 {
			calls.Go(func() {
				want(t, g.post(fmt.Sprint(chatPath, "?i=", i), text(strings.Repeat("#", 3000))), 429, "never allows")
			})
		}
		calls.Wait()
		g.wantUsed("tokens", 208)
		time.Sleep(time.Hour)
		want(t, g.post(messagesPath, say(1000, `"max_tokens":9,`)), 200, "usage")
		if runs.Load() != 2 {
			t.Errorf("the model ran %d times, want a sample and a call", runs.Load())
		}
	})
}

func TestOneCallersBadHeaderDoesNotHideTheCounter(t *testing.T) {
	provider := &modeltest.Provider{Counter: modeltest.Anthropic}
	g := start(t, budget("3000/day"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header["Anthropic-Beta"] != nil {
			http.Error(w, "no such beta", http.StatusBadRequest)
			return
		}
		if r.Header["X-Http-Method-Override"] != nil {
			http.NotFound(w, r)
			return
		}
		provider.ServeHTTP(w, r)
	}))
	want(t, g.post(messagesPath, say(1000, `"max_tokens":9,`), "Anthropic-Beta: x"), 400, "no such beta")
	want(t, g.post(messagesPath, say(1000, `"max_tokens":9,`), "X-Http-Method-Override: GET"), 404, "")
	want(t, g.post(messagesPath, say(2500, `"max_tokens":9,`)), 200, "High")
}

// A router such as chi keeps its place in the request's context, so a second request would lead the call astray.
func TestWrappedHandlerIsSentNoCount(t *testing.T) {
	provider := &modeltest.Provider{Counter: modeltest.OpenAI}
	g := start(t, budget("3000/day"), provider)
	limit, err := httplimit.FromPolicy(g.policy)
	if err != nil {
		t.Fatal(err)
	}
	g.handler = limit(provider)
	want(t, g.post(chatPath, say(1000, `"max_tokens":9,`)), 200, "High")
	wantCounts(t, provider, 0)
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
