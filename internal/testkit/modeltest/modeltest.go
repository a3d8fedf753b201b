// Package modeltest stands in for OpenAI, Anthropic and Gemini, and keeps the bill that they would.
package modeltest

import (
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// Provider answers calls in each API's own form. A prompt has a token for each "tide" and each "#" in it. The
// answer has as many as the header Want says, or 20, but never more than the call's cap.
type Provider struct {
	// Pause, if set, is called in a stream after its first token.
	Pause func(*http.Request)
	// Counter is the path at which it counts tokens, if at any: one of the constants.
	Counter string

	// Counts is how many requests to count it has had, at any path.
	Counts atomic.Int64
	// Billed is the tokens of every call so far. One that was cut off is billed in full.
	Billed atomic.Int64
	// Last is the latest call.
	Last atomic.Pointer[Call]
}

// Call is a request as the provider got it.
type Call struct {
	*http.Request
	Text string
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body) // a body that is cut short is a short prompt
	body := string(data)
	p.Last.Store(&Call{r, body})
	if countPaths.MatchString(r.URL.Path) {
		p.count(w, r, body)
		return
	}
	in := tokens(body)
	want, _ := strconv.ParseInt(r.Header.Get("Want"), 10, 64)
	out := cmp.Or(want, 20)
	for _, limit := range gjson.GetMany(body, "max_tokens", "max_completion_tokens", "max_output_tokens", "generationConfig.maxOutputTokens") {
		out = min(out, cmp.Or(limit.Int(), out))
	}
	if strings.HasSuffix(r.URL.Path, "/embeddings") {
		out = 0
	}
	p.Billed.Add(in + out)

	whole, events := answer(r.URL.Path, in, out, gjson.Get(body, "stream_options.include_usage").Bool())
	var to io.Writer = w
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		to = zipped
	}
	if !gjson.Get(body, "stream").Bool() && r.URL.Query().Get("alt") != "sse" {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(to, whole) // A client that has gone needs no answer.
		return
	}
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	paused := p.Pause == nil
	for _, data := range events {
		if kind := gjson.Get(data, "type").Str; kind != "" {
			fmt.Fprintf(to, "event: %s\n", kind)
		}
		fmt.Fprintf(to, "data: %s\n\n", data)
		_ = http.NewResponseController(w).Flush()
		if !paused && strings.Contains(data, "High") {
			paused = true
			p.Pause(r)
		}
	}
}

func tokens(text string) int64 { return int64(strings.Count(text, "tide") + strings.Count(text, "#")) }

// answer returns "High water" as one body, and as events.
func answer(path string, in, out int64, withUsage bool) (whole string, events []string) {
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, in, out, in+out)
		events = []string{
			`{"id":"c","object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"High"}}]}`,
			`{"id":"c","object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":" water"},"finish_reason":"stop"}]}`,
		}
		if withUsage {
			events = append(events, `{"id":"c","object":"chat.completion.chunk","choices":[],`+usage+`}`)
		}
		return `{"id":"c","choices":[{"index":0,"message":{"role":"assistant","content":"High water"},"finish_reason":"stop"}],` + usage + `}`, append(events, "[DONE]")
	case strings.HasSuffix(path, "/responses"):
		whole = fmt.Sprintf(`{"id":"r","output":[{"type":"message","content":[{"type":"output_text","text":"High water"}]}],"usage":{"input_tokens":%d,"output_tokens":%d}}`, in, out)
		return whole, []string{
			`{"type":"response.created","response":{"id":"r","usage":null}}`,
			`{"type":"response.output_text.delta","delta":"High"}`, `{"type":"response.output_text.delta","delta":" water"}`,
			`{"type":"response.completed","response":` + whole + `}`,
		}
	case strings.HasSuffix(path, "/embeddings"):
		return fmt.Sprintf(`{"data":[{"index":0,"embedding":[0.5,-1e-3]}],"usage":{"prompt_tokens":%d,"total_tokens":%[1]d}}`, in), nil
	case strings.HasSuffix(path, "/messages"):
		return fmt.Sprintf(`{"type":"message","role":"assistant","content":[{"type":"text","text":"High water"}],"stop_reason":"end_turn","usage":{"input_tokens":%d,"output_tokens":%d}}`, in, out),
			[]string{
				fmt.Sprintf(`{"type":"message_start","message":{"type":"message","role":"assistant","content":[],"usage":{"input_tokens":%d,"output_tokens":1}}}`, in),
				`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
				`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"High"}}`,
				`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":" water"}}`,
				`{"type":"content_block_stop","index":0}`,
				fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":%d}}`, out),
				`{"type":"message_stop"}`,
			}
	}
	chunk := func(text, more string, out int64) string {
		return fmt.Sprintf(`{"candidates":[{"content":{"role":"model","parts":[{"text":%q}]}%s}],"usageMetadata":{"promptTokenCount":%d,"candidatesTokenCount":%d,"thoughtsTokenCount":%d}}`,
			text, more, in, out-out/2, out/2)
	}
	const stop = `,"finishReason":"STOP"`
	events = []string{chunk("High", "", 1), chunk(" water", stop, out)}
	if strings.HasSuffix(path, ":streamGenerateContent") {
		return "[" + strings.Join(events, ",\r\n") + "]", events
	}
	return chunk("High water", stop, out), events
}
