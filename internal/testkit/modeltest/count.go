package modeltest

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The paths at which providers count tokens. Google's are for the model "small".
const (
	OpenAI    = "/v1/responses/input_tokens"
	VLLM      = "/tokenize"
	Anthropic = "/v1/messages/count_tokens"
	Gemini    = "/v1beta/models/small:countTokens"
	Vertex    = "/v1/projects/P/locations/L/publishers/google/models/small:countTokens"
)

var countPaths = regexp.MustCompile(`(/input_tokens|/tokenize|/count_tokens|:countTokens)$`)

// counters has what each requires of a body, what else it accepts, and its answer.
var counters = map[string]struct{ required, optional, answer string }{
	OpenAI: {
		"model input", "instructions tools tool_choice parallel_tool_calls text reasoning truncation conversation previous_response_id",
		`{"object":"response.input_tokens","input_tokens":%d}`,
	},
	VLLM:      {"prompt", "model add_special_tokens", `{"count":%d,"max_model_len":131072,"tokens":[1,2,3]}`},
	Anthropic: {"model messages", "system tools tool_choice thinking output_config cache_control", `{"input_tokens":%d}`},
	Gemini:    {"generateContentRequest.model generateContentRequest.contents", "generateContentRequest", `{"totalTokens":%d}`},
	Vertex:    {"contents", "systemInstruction tools generationConfig", `{"totalTokens":%d}`},
}

// count answers a request to count, which is free. It counts one token more than a call is billed.
func (p *Provider) count(w http.ResponseWriter, r *http.Request, body string) {
	p.Counts.Add(1)
	if strings.Replace(r.URL.Path, "/v1/models/", "/v1beta/models/", 1) != p.Counter { // Gemini has both versions
		http.NotFound(w, r)
		return
	}
	c := counters[p.Counter]
	valid := gjson.Valid(body) && !r.URL.Query().Has("alt")
	for path := range strings.FieldsSeq(c.required) {
		valid = valid && gjson.Get(body, path).Exists()
	}
	for name := range gjson.Parse(body).Map() {
		valid = valid && slices.Contains(strings.Fields(c.required+" "+c.optional), name)
	}
	if !valid {
		http.Error(w, "a field is missing or unknown", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, c.answer, tokens(body)+1)
}
