package sdktest

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/internal/testkit/e2e"
	"github.com/tidegate/tidegate/internal/testkit/modeltest"
	"github.com/tidegate/tidegate/policy"
)

// prompt is 1,000 tokens in 5,000 bytes.
var prompt = strings.Repeat("tide ", 1000)

// A call asks through an SDK, and returns the answer's text.
type call func(ctx context.Context, gateway, key string) (string, error)

func openAI(gateway, key string) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(gateway+"/v1"), option.WithAPIKey(key)))
}

func claude(gateway, key string) *anthropic.Client {
	return new(anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithBaseURL(gateway), anthropicoption.WithAPIKey(key)))
}

func google(ctx context.Context, gateway, key string) (*genai.Client, error) {
	return genai.NewClient(ctx, &genai.ClientConfig{APIKey: key, Backend: genai.BackendGeminiAPI, HTTPOptions: genai.HTTPOptions{BaseURL: gateway}})
}

var (
	chat     = openai.ChatCompletionNewParams{Model: "small", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)}}
	response = responses.ResponseNewParams{Model: "small", Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(prompt)}}
	message  = anthropic.MessageNewParams{Model: "small", MaxTokens: 100, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))}}
)

var calls = map[string]call{
	"chat": func(ctx context.Context, gateway, key string) (string, error) {
		res, err := openAI(gateway, key).Chat.Completions.New(ctx, chat)
		if err != nil {
			return "", err
		}
		return res.Choices[0].Message.Content, nil
	},
	"chat stream": func(ctx context.Context, gateway, key string) (text string, _ error) {
		stream := openAI(gateway, key).Chat.Completions.NewStreaming(ctx, chat)
		defer stream.Close()
		for stream.Next() {
			text += stream.Current().Choices[0].Delta.Content // panics on a usage chunk
		}
		return text, stream.Err()
	},
	"responses stream": func(ctx context.Context, gateway, key string) (text string, _ error) {
		stream := openAI(gateway, key).Responses.NewStreaming(ctx, response)
		defer stream.Close()
		for stream.Next() {
			text += stream.Current().Delta
		}
		return text, stream.Err()
	},
	"messages": func(ctx context.Context, gateway, key string) (string, error) {
		res, err := claude(gateway, key).Messages.New(ctx, message)
		if err != nil {
			return "", err
		}
		return res.Content[0].Text, nil
	},
	"messages stream": func(ctx context.Context, gateway, key string) (text string, _ error) {
		stream := claude(gateway, key).Messages.NewStreaming(ctx, message)
		defer stream.Close()
		for stream.Next() {
			text += stream.Current().Delta.Text
		}
		return text, stream.Err()
	},
	"gemini": func(ctx context.Context, gateway, key string) (string, error) {
		client, err := google(ctx, gateway, key)
		if err != nil {
			return "", err
		}
		res, err := client.Models.GenerateContent(ctx, "small", genai.Text(prompt), nil)
		if err != nil {
			return "", err
		}
		return res.Text(), nil
	},
	"gemini stream": func(ctx context.Context, gateway, key string) (text string, _ error) {
		client, err := google(ctx, gateway, key)
		if err != nil {
			return "", err
		}
		for res, err := range client.Models.GenerateContentStream(ctx, "small", genai.Text(prompt), nil) {
			if err != nil {
				return "", err
			}
			text += res.Text()
		}
		return text, nil
	},
}

// typed returns the status and the provider's own word for it, if err is an SDK's own error.
func typed(err error) (status int, word string) {
	if e, ok := errors.AsType[*openai.Error](err); ok {
		return e.StatusCode, e.Code
	}
	if e, ok := errors.AsType[*anthropic.Error](err); ok {
		return e.StatusCode, string(e.Type())
	}
	e, _ := errors.AsType[genai.APIError](err)
	return e.Code, e.Status
}

type gateway struct {
	url      string
	policy   *policy.Policy
	requests atomic.Int64
}

// start runs a gateway that lets the team red make calls at a rate, within a budget of tokens.
func start(t *testing.T, rate, budget string, upstream http.Handler) *gateway {
	t.Helper()
	rules := e2e.File(t, `tables: {teams: {file: teams.csv, by: header.X-Api-Key}}
attributes: {team: {from: teams.team, required: true}}
llm: {key: {file: key}}
rules: [{name: tokens, key: [team], limit: `+budget+`/300d, cost: tokens}, {name: calls, limit: `+rate+`}]`)
	for name, text := range map[string]string{"teams.csv": "key,team\nred-key,red\n", "key": "real-key"} {
		if err := os.WriteFile(filepath.Join(filepath.Dir(rules), name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p, err := policy.Load(rules)
	if err != nil {
		t.Fatal(err)
	}
	provider := httptest.NewServer(upstream)
	t.Cleanup(provider.Close)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: provider.Listener.Addr().String()})
	limit, err := httplimit.FromPolicy(p, httplimit.WithTokenCounter(proxy))
	if err != nil {
		t.Fatal(err)
	}
	g, forward := &gateway{policy: p}, limit(proxy)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.requests.Add(1)
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	g.url = server.URL
	return g
}

func TestSDKsAreMeteredAndRaiseTheirOwnErrors(t *testing.T) {
	words := map[string]int{
		"invalid_api_key": 401, "authentication_error": 401, "UNAUTHENTICATED": 401,
		"insufficient_quota": 429, "rate_limit_error": 429, "RESOURCE_EXHAUSTED": 429,
	}
	for name, ask := range calls {
		t.Run(name, func(t *testing.T) {
			g := start(t, "1/30d", "100000", new(modeltest.Provider))
			if text, err := ask(t.Context(), g.url, "red-key"); text != "High water" || err != nil {
				t.Fatalf("%q, %v", text, err)
			}
			e2e.Eventually(t, "the call is settled at 1,020 tokens", func() bool {
				state, err := g.policy.Inspect(t.Context(), "tokens", "red")
				return err == nil && state.Limits[0].Remaining == 100_000-1020
			})
			for key, want := range map[string]int{"red-key": 429, "stranger": 401} {
				_, err := ask(t.Context(), g.url, key)
				if status, word := typed(err); status != want || words[word] != want {
					t.Errorf("%s: %d %q from %v, want %d", key, status, word, err, want)
				}
			}
			if n := g.requests.Load(); n != 3 {
				t.Errorf("%d requests for 3 calls; none should be retried", n)
			}
		})
	}
}

// With too short a wait the retry would be refused as well. Google's SDK does not retry by default.
func TestSDKsWaitAsLongAsTheyAreTold(t *testing.T) {
	for _, name := range []string{"chat", "messages"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, "1/2s", "100000", new(modeltest.Provider))
			for range 2 {
				if _, err := calls[name](t.Context(), g.url, "red-key"); err != nil {
					t.Fatal(err)
				}
			}
			if n := g.requests.Load(); n > 3 {
				t.Errorf("%d requests, want one retry at most", n)
			}
		})
	}
}

// The budget is too small for the prompt's bytes, and for its estimate.
func TestSDKsCallsAreCounted(t *testing.T) {
	counters := map[string]string{"chat": modeltest.OpenAI, "responses": modeltest.OpenAI, "messages": modeltest.Anthropic, "gemini": modeltest.Gemini}
	for name, ask := range calls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			api := strings.TrimSuffix(name, " stream")
			provider := &modeltest.Provider{Counter: counters[api]}
			var failed atomic.Bool
			failed.Store(api == "gemini") // Google's SDK does not retry
			g := start(t, "9/s", "1500", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !failed.Swap(true) {
					w.WriteHeader(http.StatusBadGateway)
					return
				}
				provider.ServeHTTP(w, r)
			}))
			if text, err := ask(t.Context(), g.url, "red-key"); text != "High water" || err != nil {
				t.Fatalf("%q, %v", text, err)
			}
			_, err := ask(t.Context(), g.url, "red-key")
			if status, _ := typed(err); status != http.StatusTooManyRequests || provider.Billed.Load() != 1020 {
				t.Errorf("the second call got %v, and the bill is %d", err, provider.Billed.Load())
			}
		})
	}
}
