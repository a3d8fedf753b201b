package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/internal/testkit/exampletest"
	"github.com/tidegate/tidegate/policy"
)

func TestEachTeamHasItsOwnBudget(t *testing.T) {
	t.Setenv("PROVIDER_KEY", "demo")
	synctest.Test(t, func(t *testing.T) {
		p, err := policy.Load("rules.yaml")
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		limit, err := httplimit.FromPolicy(p, httplimit.WithTokenCounter(provider()))
		if err != nil {
			t.Fatal(err)
		}
		send := func(key, body string) int {
			time.Sleep(time.Minute)
			r := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body))
			r.Header.Set("Authorization", "Bearer "+key)
			return exampletest.Call(limit(provider()), r).Code
		}
		ask := func(key string) int { return send(key, `{"model": "large", "max_tokens": 66000}`) }
		// The rate is 100,000 tokens a minute, and the stand-in counts one for four bytes.
		for size, want := range map[int]int{360_000: 200, 440_000: 429} {
			body := `{"model": "small", "max_tokens": 9, "messages": [{"content": "` + strings.Repeat("x", size) + `"}]}`
			if status := send("demo-support-key", body); status != want {
				t.Errorf("%d bytes: %d, want %d", size, status, want)
			}
		}
		for i := range 10 { // at $4.95 each
			if status := ask("demo-search-key"); status != http.StatusOK {
				t.Fatalf("call %d: %d", i+1, status)
			}
		}
		if spent, other, stranger := ask("demo-search-key"), ask("demo-support-key"), ask("demo"); spent != 429 || other != 200 || stranger != 401 {
			t.Errorf("%d, another team %d and a stranger %d; want 429, 200 and 401", spent, other, stranger)
		}
	})
}
