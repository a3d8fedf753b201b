package llm_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/internal/testkit/modeltest"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/policy"
	"github.com/tidegate/tidegate/redisstore"
)

func budget(limit string) string {
	return "llm:\nrules: [{name: tokens, limit: " + limit + ", cost: tokens}]"
}

func lowering(limit string) string {
	return strings.Replace(budget(limit), "llm:", "llm: {lower_cap: true}", 1)
}

func wantRetry(t *testing.T, w *httptest.ResponseRecorder, should bool, least, most time.Duration) {
	t.Helper()
	ms, _ := strconv.Atoi(w.Header().Get("Retry-After-Ms"))
	if wait := time.Duration(ms) * time.Millisecond; w.Code != 429 || w.Header().Get("X-Should-Retry") != strconv.FormatBool(should) || wait < least || wait > most {
		t.Errorf("%d %v %s\nwant 429, should retry: %v, after %v to %v", w.Code, w.Header(), w.Body, should, least, most)
	}
}

func TestCallsWithHighCapsCanUseTheBudgetAndNoMore(t *testing.T) {
	for path, body := range map[string]string{
		chatPath:                        say(20, `"max_tokens":64000,"max_completion_tokens":32000,"stream":true,`),
		"/v1/responses":                 `{"model":"small","input":"tide"}`,
		messagesPath:                    say(20, `"max_tokens":9000,`),
		geminiPath + ":generateContent": ` { "contents": [], "generationConfig": null }`,
	} {
		synctest.Test(t, func(t *testing.T) {
			provider := new(modeltest.Provider)
			g := start(t, lowering("20000/month"), provider)
			for g.post(path, body, "Want: 700").Code == http.StatusOK {
				if sent := provider.Last.Load().Text; !gjson.Valid(sent) {
					t.Fatal(sent)
				}
			}
			if billed := provider.Billed.Load(); billed < 19_000 || billed > 20_000 {
				t.Errorf("%s: billed %d of 20000", path, billed)
			}
			wantRetry(t, g.post(path, body), false, 30*24*time.Hour, 31*24*time.Hour)
		})
	}
}

func TestCapAboveTheLimitIsLowered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, body := new(modeltest.Provider), say(10, `"max_tokens":64000,`)
		g := start(t, lowering("6000/min"), provider)
		w := g.post(messagesPath, body, "Want: 64000")
		if want := strconv.Itoa(6000 - 64 - len(body)); w.Header().Get("Tidegate-Output-Cap") != want || provider.Billed.Load() > 6000 {
			t.Errorf("%v, and billed %d; want a cap of %s", w.Header(), provider.Billed.Load(), want)
		}
		wantRetry(t, g.post(messagesPath, say(10, `"max_tokens":1000,`)), true, 5*time.Second, 15*time.Second)

		g = start(t, budget("6000/min"), provider)
		want(t, g.post(messagesPath, body), 429, "never allows more than 6000 tokens")
	})
}

func TestStatedCapIsLeftAloneByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := new(modeltest.Provider)
		g := start(t, budget("10000/month"), provider)
		high := say(0, `"max_tokens":6000,`)
		want(t, g.post(chatPath, high, "Want: 6000"), 200, "High")
		fitting := strconv.Itoa(4000 - 64 - len(high))
		want(t, g.post(chatPath, high), 429, "enough for an output cap of "+fitting)
		want(t, g.post(chatPath, say(0, `"max_tokens":`+fitting+`,`), "Want: 2000"), 200, "High")

		w := g.post(chatPath, say(0, ""), "Want: 6000") // it leaves the length to the server
		if billed := provider.Billed.Load(); w.Header().Get("Tidegate-Output-Cap") == "" || billed < 9500 || billed > 10_000 {
			t.Errorf("%v, and billed %d of 10000", w.Header(), billed)
		}
	})
}

// text returns a call with a prompt and a low cap.
func text(prompt string) string { return strings.Replace(say(1, `"max_tokens":9,`), "tide", prompt, 1) }

func TestPromptThatPlainlyCannotFitIsRefused(t *testing.T) {
	words := strings.Repeat("tide ", 5000)
	for name, c := range map[string][2]string{
		"words":         {chatPath, text(words)},
		"spaces":        {chatPath, text(strings.Repeat(" ", 1<<20))},
		"a tool":        {chatPath, say(1, `"max_tokens":9,"tools":[{"type":"function","function":{"description":"`+words+`"}}],`)},
		"arguments":     {messagesPath, `{"model":"small","max_tokens":9,"messages":[{"content":[{"type":"tool_use","input":{"data":"` + words + `"}}]}]}`},
		"token ids":     {"/v1/embeddings", `{"model":"small","input":[` + strings.Repeat("1,", 2000) + `1]}`},
		"a dense table": {chatPath, text(strings.Repeat("1,a,", 600))},
		"images":        {"/v1/responses", `{"model":"small","input":[` + strings.Repeat(`{"type":"input_image"},`, 20) + `"a"]}`},
	} {
		for _, rules := range []string{budget("1000/min"), budget("1000/day"), prices + "rules: [{name: usd, limit: $0.0005/min}]"} {
			t.Run(name, func(t *testing.T) {
				want(t, start(t, rules, new(modeltest.Provider)).post(c[0], c[1]), 429, "never allows")
			})
		}
	}
}

// holdOpen starts a stream that holds about 9,000 tokens and uses 21, and returns what ends it.
func holdOpen(g *gateway, provider *modeltest.Provider) (end func()) {
	open, resume, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	provider.Pause = func(*http.Request) { close(open); <-resume }
	go func() {
		defer close(done)
		g.post(chatPath, say(1, `"max_tokens":9000,"stream":true,`))
	}()
	<-open
	return func() { close(resume); <-done }
}

func TestRefusalByAnotherNodesHoldIsShort(t *testing.T) {
	redis, provider := redistest.Start(t), new(modeltest.Provider)
	node := func() *gateway {
		store, err := redisstore.Open(redis.URL() + "?timeout=20s")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = store.Close() })
		return start(t, budget("10000/300d"), provider, policy.WithStore(store))
	}
	a, b, body := node(), node(), say(1, `"max_tokens":2000,`)
	end := holdOpen(a, provider)
	w := b.post(chatPath, body)
	wantRetry(t, w, true, time.Second, 2*time.Second)
	want(t, w, 429, "calls under way hold")
	end()
	want(t, b.post(chatPath, say(1, `"max_tokens":9700,`), "Want: 9700"), 200, "High")
	wantRetry(t, a.post(chatPath, body), false, time.Hour, 300*24*time.Hour)
}

func TestHoldAcrossMidnightStaysInItsDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := new(modeltest.Provider)
		g := start(t, budget("10000/day"), provider)
		time.Sleep(24*time.Hour - time.Second)
		end := holdOpen(g, provider)
		time.Sleep(2 * time.Second)
		want(t, g.post(chatPath, say(0, `"max_tokens":5000,`), "Want: 5000"), 200, "High")
		end()
		g.wantUsed("tokens", 5000)
	})
}

func TestRefusalsHaveTheProvidersHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, "llm:\nrules: [{name: calls, limit: 1/2s}, {name: in, limit: 900/min, cost: input_tokens}]", new(modeltest.Provider))
		g.post(chatPath, say(1, ""))
		for path, headers := range map[string][]string{
			chatPath:     {"X-Ratelimit-Limit-Requests: 1", "X-Ratelimit-Reset-Requests: 2s", "Retry-After: 2"},
			messagesPath: {"Anthropic-Ratelimit-Requests-Reset: 2000-01-01T00:00:02Z", "Anthropic-Ratelimit-Input-Tokens-Remaining: 899"},
		} {
			w := g.post(path, say(1, ""))
			for _, line := range headers {
				if name, value, _ := strings.Cut(line, ": "); w.Header().Get(name) != value {
					t.Errorf("%v lacks %s", w.Header(), line)
				}
			}
		}
		want(t, g.post(geminiPath+":generateContent", "{}"), 429, `"retryDelay":"2s"`)
	})
}
