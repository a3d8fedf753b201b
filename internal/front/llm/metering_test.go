package llm_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/internal/testkit/modeltest"
	"github.com/tidegate/tidegate/policy"
)

func TestEachAPISettlesAtItsUsage(t *testing.T) {
	const contents = `{"contents":[{"parts":[{"text":"tide tide tide"}]}]}`
	for _, c := range [][2]string{
		{chatPath, say(3, "")},
		{chatPath, say(3, `"stream":true,`)},
		{chatPath, say(3, `"stream":true,"stream_options":{"include_usage":true},`)},
		{"/openai/deployments/small/chat/completions", `{"messages":[{"content":"tide tide tide"}]}`},
		{"/models/chat/completions", say(3, "")},
		{"/v1/responses", `{"model":"small","input":"tide tide tide"}`},
		{"/v1/responses", `{"model":"small","input":"tide tide tide","stream":true}`},
		{"/v1/embeddings", `{"model":"small","input":["tide tide","tide"]}`},
		{messagesPath, say(3, `"max_tokens":99,`)},
		{messagesPath, say(3, `"max_tokens":99,"stream":true,`)},
		{geminiPath + ":generateContent", contents},
		{geminiPath + ":streamGenerateContent", contents},
		{geminiPath + ":streamGenerateContent?alt=sse", contents},
	} {
		t.Run(c[0], func(t *testing.T) {
			provider := new(modeltest.Provider)
			g := start(t, prices+roomy, provider)
			got := g.post(c[0], c[1], "Accept-Encoding: gzip, br")
			billed := provider.Billed.Load()
			g.wantUsed("tokens", billed)
			g.wantUsed("input", 3)
			g.wantUsed("usd", 2+2*(billed-3)) // 1.5 millionths are rounded up

			direct := httptest.NewRecorder()
			provider.ServeHTTP(direct, request(http.MethodPost, c[0], c[1]))
			if got.Body.String() != direct.Body.String() {
				t.Errorf("the client got\n%s\nand with no gateway would have got\n%s", got.Body, direct.Body)
			}
		})
	}
}

func TestUsageIsReadAndPriced(t *testing.T) {
	const events, json = "text/event-stream", "application/json"
	for name, c := range map[string]struct {
		path, contentType, answer string
		tokens, usd               int64
	}{
		"cached and reasoning tokens are parts": {chatPath, json, `{"usage":{"prompt_tokens":1000,"prompt_tokens_details":{"cached_tokens":800},
			"completion_tokens":50,"completion_tokens_details":{"reasoning_tokens":30},"total_tokens":1050}}`, 1050, 100 + 40 + 100},
		"reasoning only in the total": {chatPath, json, `{"usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":40}}`, 40, 5 + 60},
		"what the model says is not usage": {chatPath, json, `{"usage":{"prompt_tokens":2,"completion_tokens":1},
			"choices":[{"usage":{"prompt_tokens":99},"text":"\\\"}]},\"usage\":{\"prompt_tokens\":99}\\"}]}`, 3, 3},
		"Anthropic's are apart, and count up": {messagesPath, events, ": ping\r\n\r\nevent: message_start\r\n" +
			`data: {"message":{"usage":{"input_tokens":10,"cache_read_input_tokens":1000,"cache_creation_input_tokens":180,` +
			`"cache_creation":{"ephemeral_1h_input_tokens":100},"output_tokens":1}}}` + "\r\n\r\n" +
			`data: {"usage":{"output_tokens":7}}` + "\r\n\r\n" + `data:{"delta":{"stop_reason":"end_turn"},` + "\r\n" + `data: "usage":{"output_tokens":9}}` + "\r\n\r\n",
			1199, 5 + 50 + 50 + 100 + 18},
		"Gemini's thoughts are apart, and fields go missing": {geminiPath + ":streamGenerateContent", json,
			`[{"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":60,"thoughtsTokenCount":30}}, {"usageMetadata":{"candidatesTokenCount":5}}]`,
			135, 20 + 3 + 70},
		"an error in a stream leaves the cap charged": {messagesPath, events,
			`data: {"message":{"usage":{"input_tokens":10,"output_tokens":1}}}` + "\n\n" + `data: {"error":{"type":"overloaded_error"}}` + "\n\n", 110, 205},
	} {
		for _, size := range []int{1, 7, 1 << 20} {
			t.Run(name, func(t *testing.T) {
				g := start(t, prices+roomy, recite(c.contentType, c.answer, size))
				want(t, g.post(c.path, say(1, `"max_tokens":100,`)), 200, c.answer)
				g.wantUsed("tokens", c.tokens)
				g.wantUsed("usd", c.usd)
			})
		}
	}
}

func TestOnlyTheUsageEventIsHidden(t *testing.T) {
	before := "data: {\"choices\":[],\"filter\":1}\n\n: ping\n\ndata: {\"choices\":[{\"delta\":\"" + strings.Repeat("x", 20_000) + "\"}],\"usage\":null}\r\n\r\n"
	const usage, after = "data: {\"usage\":{\"prompt_tokens\":4,\"completion_tokens\":5},\"choices\":[ ]}\r\n\r\n", "data: [DONE]"
	for _, size := range []int{1, 13, 1 << 20} {
		g := start(t, prices+roomy, recite("text/event-stream", before+usage+after, size))
		if got := g.post(chatPath, say(1, `"stream":true,"stream_options":{},`)).Body.String(); got != before+after {
			t.Errorf("in pieces of %d: %.200q", size, strings.ReplaceAll(got, "xx", ""))
		}
		g.wantUsed("tokens", 9)
	}
}

// held returns the tokens that a call holds, which is what it is charged if its answer has no usage.
func held(t *testing.T, path, body string) int64 {
	t.Helper()
	g := start(t, prices+roomy, recite("application/json", "{}", 2))
	want(t, g.post(path, body), 200, "")
	return g.used("tokens")
}

func TestHolds(t *testing.T) {
	image := `"data:image/png;base64,` + strings.Repeat("A", 3<<20) + `"`
	for _, c := range []struct {
		path, body string
		past       int64 // the size of the body
	}{
		{chatPath, say(9, `"max_tokens":100,`), 64 + 100},
		{chatPath, say(9, `"max_tokens":1,"max_completion_tokens":"1e2","n":3,`), 64 + 300},
		{chatPath, say(9, `"max\u005ftokens":100,`), 64 + 100},
		{chatPath, say(9, `"max_tokens":-1,`), 64 + 8192},
		{chatPath, say(9, `"max_tokens":1,"tools":[{"type":"function","function":{"parameters":{"type":"file"}}}],`), 64 + 1024 + 1},
		{chatPath, `{"model":"small","max_tokens":1,"messages":[{"content":[{"type":"image_url","image_url":{"url":` + image + `}}]}]}`, 64 + 1 + 5000 - int64(len(image))},
		{geminiPath + ":generateContent", `{"generation_config":{"max_output_tokens":10,"candidateCount":2,"thinkingConfig":{"thinkingBudget":5}}}`, 64 + 30},
	} {
		if got := held(t, c.path, c.body) - int64(len(c.body)); got != c.past {
			t.Errorf("%.150s holds its size and %d, want %d", c.body, got, c.past)
		}
	}
}

func TestWhatCannotBeBoundedIsRefused(t *testing.T) {
	provider := &modeltest.Provider{Counter: modeltest.Anthropic}
	g := start(t, prices+roomy, provider)
	for _, c := range [][3]string{
		{chatPath, say(1, `"max_tokens":1,"max_tokens":9999,`), "repeats no field"},
		{chatPath, say(1, `"max_tokens":1,"MAX_TOKENS":9999,`), "must be given once"},
		{chatPath, say(1, `"Max_Tokens":1,`), "spelled"},
		{chatPath, say(1, `"Model":"large",`), "must be given once"},
		{chatPath, say(1, `"ſtream":true,`), "spelled"},
		{chatPath, say(1, `"stream":"yes",`), "true or false"},
		{chatPath, say(1, `"n":1.5,`), "whole number"},
		{chatPath, say(1, `"n":"NaN",`), "whole number"},
		{chatPath, say(1, `"service_tier":"priority",`), "service_tier"},
		{chatPath, strings.Repeat("[", 1<<20), "JSON"},
		{chatPath, `{"messages":[]}`, "must name its model"},
		{chatPath, `{"model":"large"}`, "no price"},
		{chatPath, `{"model":"small","messages":[{"content":[{"type":"file"}]}]}`, "cannot be bounded"},
		{chatPath, `{"model":"small","messages":[{"role":"assistant","audio":{"id":"a"}}]}`, "audio"},
		{chatPath, `{"model":"small","messages":[{"role":"user","type":"image_url","content":[{"type":"file"}]}]}`, "cannot be bounded"},
		{"/openai/deployments/large/chat/completions", say(1, ""), "no price"},
		{"/v1/responses", `{"model":"small","previous_response_id":"r"}`, "previous_response_id"},
		{"/v1/responses", `{"model":"small","input":[{"id":"msg"}]}`, "item_reference"},
		{"/v1/responses", `{"model":"small","tools":[{"type":"web_search"}]}`, "web_search"},
		{messagesPath, `{"model":"small","messages":[{"content":[{"type":"document","source":{"type":"url"}}]}]}`, "document.url"},
		{geminiPath + ":generateContent", `{"tools":[{"googleSearch":{}}]}`, "googleSearch"},
		{geminiPath + ":generateContent", `{"contents":{"parts":{"file_data":{"mime_type":"video/mp4"}}}}`, "video/mp4"},
		{geminiPath + ":generateContent", `{"generationConfig":{},"generation_config":{}}`, "must be given once"},
		{"/v1/batches", "{}", "cannot be metered"},
		{"/v1/batches/../chat/completions", say(1, ""), "cannot be metered"},
	} {
		want(t, g.post(c[0], c[1]), 400, c[2])
	}
	want(t, g.serve(request(http.MethodGet, "/v1/realtime", "", "Upgrade: websocket")), 400, "cannot be metered")
	want(t, g.serve(request(http.MethodGet, geminiPath+":generateContent", "{}", "X-HTTP-Method-Override: POST")), 400, "cannot be metered")
	want(t, g.post(messagesPath, say(7<<20, "")), 413, "request_too_large")
	if g.wantUsed("tokens", 0); provider.Last.Load() != nil {
		t.Error("a call reached the provider")
	}
	want(t, g.serve(request(http.MethodGet, "/v1/models", "")), 200, "")
	want(t, g.post("/v1/messages/count_tokens", say(1, "")), 200, "")
}

func TestRulesCanAllowIt(t *testing.T) {
	g := start(t, `llm: {prices: {"s*": {input: 9, output: 9}, "sm*": {input: 1, output: 1}}, allow: [previous_response_id, /v1/files/**]}
rules: [{name: usd, limit: $1/month, except: {header.Team: free}}]`, new(modeltest.Provider))
	want(t, g.post("/v1/responses", `{"model":"small","previous_response_id":"r"}`), 200, "")
	want(t, g.post("/v1/files", "text"), 200, "")
	g.wantUsed("usd", 20)
	want(t, g.post(chatPath, `{"model":"large","audio":{}}`, "Team: free"), 200, "")
	want(t, g.post("/v1/batches", "", "Team: free"), 200, "")
	want(t, g.post("/surveys/7/responses", "answer=tide", "Team: free"), 200, "")
}

func TestModelCannotBeHiddenFromAList(t *testing.T) {
	g := start(t, "llm:\ndeny: {model: large}\nrules: []", new(modeltest.Provider))
	want(t, g.post(chatPath, `{"model":"large"}`), 403, "deny list")
	want(t, g.post(chatPath, `{"model":"small","model":"large"}`), 400, "repeats no field")
}

func TestRefusedCallIsRefundedAndAbortedOneIsNot(t *testing.T) {
	body := say(5, `"max_tokens":100,"stream":true,`)
	hold := held(t, chatPath, body)
	for status, charged := range map[int]int64{400: 0, 429: 0, 529: 0, 504: hold} {
		g := start(t, prices+roomy, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		g.post(chatPath, body)
		g.wantUsed("tokens", charged)
	}
	for path, charged := range map[string]int64{chatPath: hold, messagesPath: 5 + 100} {
		ctx, leave := context.WithCancel(t.Context())
		g := start(t, prices+roomy, &modeltest.Provider{Pause: func(*http.Request) { leave(); panic(http.ErrAbortHandler) }})
		func() {
			defer func() { _ = recover() }()
			g.serve(request(http.MethodPost, path, body).WithContext(ctx))
		}()
		g.wantUsed("tokens", charged)
	}
}

func TestClientThatLeavesAtTheEndPaysForItsUsage(t *testing.T) {
	for _, path := range []string{chatPath, messagesPath, "/v1/responses", geminiPath + ":streamGenerateContent"} {
		for _, more := range []string{"", `"stream":true,`} {
			ctx, leave := context.WithCancel(t.Context())
			g := start(t, prices+roomy, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				new(modeltest.Provider).ServeHTTP(w, r)
				leave()
			}))
			g.serve(request(http.MethodPost, path, say(5, more)).WithContext(ctx))
			g.wantUsed("tokens", 25)
		}
	}
}

func TestCostsOfOtherAPIs(t *testing.T) {
	g := start(t, `costs: {points: {json: extensions.cost.actual, hold: 50}, usd: {header: x-cost, hold: $1}}
rules: [{name: points, limit: 60/month, cost: points}, {name: usd, limit: $9/month}]`,
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header()["X-Cost"] = r.Header["Want"]
			recite("application/json", `{"data":{"actual":1},"extensions":{"cost":{"actual":4.2}}}`, 3)(w, r)
		}))
	want(t, g.post("/graphql", "", "Want: 0.0700001"), 200, "")
	want(t, g.post("/graphql", ""), 200, "")
	g.wantUsed("points", 10)
	g.wantUsed("usd", 70_001+1_000_000)
	want(t, g.post("/graphql", ""), 200, "")
	want(t, g.post("/graphql", ""), 429, "quota-exceeded")
}

// withKeys returns the start of a rules file that holds a provider's key, for the teams red and blue.
func withKeys(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range map[string]string{"teams.csv": "key,team\nred-key,red\nblue-key,blue\n", "key": "\ufeffreal-key\r\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return "tables: {teams: {file: " + filepath.Join(dir, "teams.csv") + ", by: header.X-Api-Key}}\n" +
		"attributes: {team: {from: teams.team, required: true}}\nllm: {key: {file: " + filepath.Join(dir, "key") + "}}\n"
}

func TestProvidersKeyIsOnlyForKnownCallers(t *testing.T) {
	provider := new(modeltest.Provider)
	g := start(t, withKeys(t)+"allow: {header.Probe: yes}\nrules: [{name: tokens, key: [team, model], limit: 99999/day, cost: tokens}]", provider)
	want(t, g.post(chatPath, say(1, "")), 401, "invalid_api_key")
	want(t, g.post(messagesPath, say(1, ""), "X-Api-Key: real-key"), 401, "authentication_error")
	want(t, g.post(chatPath, say(1, ""), "Probe: yes"), 401, "invalid_api_key")
	want(t, g.serve(request(http.MethodGet, "/v1/files", "", "X-Api-Key: red-key")), 400, "cannot be metered")
	if provider.Last.Load() != nil {
		t.Fatal("a call reached the provider")
	}
	for _, c := range [][3]string{
		{chatPath, "Authorization: Bearer red-key", "Authorization"},
		{messagesPath, "X-Api-Key: red-key", "X-Api-Key"},
		{geminiPath + ":generateContent", "X-Goog-Api-Key: red-key", "X-Goog-Api-Key"},
		{geminiPath + ":generateContent?a=1&key=red-key", "Other: 1", "X-Goog-Api-Key"},
	} {
		want(t, g.post(c[0], say(1, ""), c[1]), 200, "High")
		var sent strings.Builder
		got := provider.Last.Load()
		if _ = got.Header.Write(&sent); !strings.HasSuffix(got.Header.Get(c[2]), "real-key") || strings.Contains(sent.String()+got.URL.String(), "red-key") {
			t.Errorf("%s: the provider got %s with\n%s", c[0], got.URL, &sent)
		}
	}
}

func TestGuessesAtACallersKeyAreLimited(t *testing.T) {
	g := start(t, withKeys(t)+"rules: [{name: tokens, key: team, limit: 99999/day, cost: tokens}, {name: address, key: ip, limit: 2/day}]", new(modeltest.Provider))
	want(t, g.post(chatPath, say(1, ""), "X-Api-Key: guess"), 401, "invalid_api_key")
	want(t, g.post(chatPath, "{", "X-Api-Key: red-key"), 400, "")
	for _, key := range []string{"guess", "red-key"} {
		want(t, g.post(chatPath, say(1, ""), "X-Api-Key: "+key), 429, "address")
		want(t, g.post(chatPath, "{", "X-Api-Key: "+key), 429, "address")
	}
}

func TestFaultsInTheRules(t *testing.T) {
	const tokens = "\nrules: [{name: a, key: [team], limit: 9/day, cost: tokens}]"
	keys := withKeys(t)
	t.Setenv("TIDEGATE_TEST_KEY", "")
	for rules, cause := range map[string]string{
		"llm: {key: {env: KEY}}" + tokens: "anyone could spend",
		strings.Replace(keys, "from: teams.team", "from: [teams.team, header.Team]", 1) + tokens: "anyone could spend",
		keys[:strings.Index(keys, "llm:")] + "llm: {key: {env: TIDEGATE_TEST_KEY}}" + tokens:     "TIDEGATE_TEST_KEY is empty",
		"llm: {key: sk-pasted}" + tokens:                       "where the provider's key is",
		"llm: {key: {env: sk-pasted}}" + tokens:                "where the provider's key is",
		"llm:\nrules: [{name: a, limit: $5/day}]":              "needs prices",
		prices + "rules: [{name: a, limit: 5/day, cost: usd}]": "in dollars",
		"llm: {prices: {a: {output: 1}}}" + tokens:             "needs dollars",
		"llm: {max_buffered: 1MiB}" + tokens:                   "at least max_body",
		"llm: {max_body: 2TB}" + tokens:                        "not a size",
		"costs: {tokens: {header: X-Cost}}" + tokens:           "the most that a call may cost",
		"llm:\nrules: [{name: a, limit: 5/day, cost: token}]":  "does not supply the cost",
		"rules: [{name: a, key: [model], limit: 5/day}]":       "does not supply the attribute",
	} {
		p, err := policy.Parse("rules.yaml", []byte(rules))
		if err == nil {
			_, err = httplimit.FromPolicy(p)
		}
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "pasted") {
			t.Errorf("%s\n%v, want %q", rules, err, cause)
		}
	}
}
