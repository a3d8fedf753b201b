package llm

import (
	"net/http"
	"path"
	"regexp"
	"strings"

	"github.com/tidegate/tidegate/internal/decide/attr"
)

// A dialect is one API: how to bound a call to it, and where its answer has the usage. Fields are
// named by their paths, with dots, and a path passes through arrays.
type dialect struct {
	provider *provider

	// caps are the fields that cap the output, the preferred one first. With none, there is no output.
	caps []string
	// copies are the fields that ask for several answers.
	copies []string
	// thinking is a budget of tokens beside the cap or, with thinksWithinCap, one that the cap must exceed.
	thinking        string
	thinksWithinCap bool
	// predicted is a field whose text may be billed as output.
	predicted string
	// askUsage is the field without which a stream has no usage.
	askUsage string
	// options cost more than the body shows, unless their value is empty, false or one of those listed.
	options []option
	prompt  prompt
	// counters are the ways in which an upstream may be able to count a prompt, the best first.
	counters []*counter

	usage *node
	// cacheApart says that the input's count leaves out what was read from the cache or written to it.
	cacheApart bool
	// endsWith is the count that an answer must have had for its end to mean that the usage is whole.
	endsWith slot
}

type option struct {
	path     string
	harmless []string
}

var serviceTiers = []string{"auto", "default", "standard", "standard_only", "flex", "unspecified"}

var chat = &dialect{
	provider:  openAI,
	caps:      []string{"max_completion_tokens", "max_tokens"},
	copies:    []string{"n", "best_of"},
	predicted: "prediction",
	askUsage:  "stream_options.include_usage",
	options: []option{
		{"service_tier", serviceTiers}, {"modalities", []string{"text"}}, {"audio", nil}, {"web_search_options", nil},
		{"chat_template", nil}, {"n_predict", nil}, {"models", nil}, {"plugins", nil}, // of servers that copy the API
	},
	prompt: prompt{
		roots: []string{"messages"}, nests: []string{"content"}, kind: byType,
		text: []string{"text", "refusal", "thinking"}, images: []string{"image_url"},
		schemas: []string{"functions", "response_format"}, tools: []string{"function", "custom"},
	},
	counters: []*counter{openAITextCounter, vLLMCounter},
	usage: paths(map[string]slot{
		"usage.prompt_tokens": input, "usage.completion_tokens": output, "usage.total_tokens": total,
		"usage.prompt_tokens_details.cached_tokens": cacheRead, "usage.prompt_tokens_details.cache_write_tokens": cacheWrite,
		"choices": content, "error": failure,
	}),
	endsWith: output,
}

var responses = &dialect{
	provider: openAI,
	caps:     []string{"max_output_tokens"},
	options: []option{
		{"service_tier", serviceTiers}, {"previous_response_id", nil}, {"conversation", nil}, {"background", nil},
		{"prompt", nil}, {"context_management", nil},
	},
	prompt: prompt{
		roots: []string{"input", "instructions"}, nests: []string{"content", "output"}, kind: byItem,
		text: []string{
			"message", "input_text", "output_text", "refusal", "reasoning", "reasoning_text", "function_call*", "custom_tool_call*",
			"local_shell_call*", "apply_patch_call*",
		},
		images:  []string{"input_image"},
		schemas: []string{"text"}, tools: []string{"function", "custom", "namespace"}, builtInTools: []string{"local_shell", "apply_patch"},
	},
	counters: []*counter{responsesCounter, vLLMCounter},
	usage: paths(map[string]slot{
		"usage.input_tokens": input, "usage.output_tokens": output,
		"usage.input_tokens_details.cached_tokens": cacheRead, "usage.input_tokens_details.cache_write_tokens": cacheWrite,
		"response.usage.input_tokens": input, "response.usage.output_tokens": output, "response.usage": last,
		"response.usage.input_tokens_details.cached_tokens": cacheRead, "response.usage.input_tokens_details.cache_write_tokens": cacheWrite,
	}),
	endsWith: output,
}

var embeddings = &dialect{
	provider: openAI,
	prompt:   prompt{roots: []string{"input", "messages"}, nests: []string{"content"}, kind: byType, text: []string{"text"}, images: []string{"image_url"}},
	counters: []*counter{vLLMCounter},
	usage:    paths(map[string]slot{"usage.prompt_tokens": input}),
	endsWith: input,
}

var messages = &dialect{
	provider: anthropic,
	caps:     []string{"max_tokens"},
	thinking: "thinking.budget_tokens", thinksWithinCap: true,
	options: []option{
		{"speed", []string{"standard"}}, {"inference_geo", []string{"global"}}, {"context_management.edits.type", []string{"clear_*"}},
		{"mcp_servers", nil}, {"container", nil}, {"fallbacks", nil}, {"thread", nil}, {"compaction", nil},
	},
	prompt: prompt{
		roots: []string{"messages", "system"}, nests: []string{"content", "source"}, kind: byType,
		text:    []string{"text", "thinking", "redacted_thinking", "tool_use", "tool_result", "tool_reference", "search_result", "document", "content"},
		images:  []string{"image"},
		schemas: []string{"output_config", "output_format"}, tools: []string{"", "custom"},
		builtInTools: []string{"bash_*", "text_editor_*", "computer_*", "memory_*"},
		cacheMark:    "cache_control",
	},
	counters: []*counter{messagesCounter},
	// The output in message_start is only a beginning, so it is not read.
	usage: paths(map[string]slot{
		"usage.input_tokens": input, "usage.output_tokens": output,
		"usage.cache_read_input_tokens": cacheRead, "usage.cache_creation_input_tokens": cacheWrite,
		"usage.cache_creation.ephemeral_1h_input_tokens": cacheWriteHour,
		"message.usage.input_tokens":                     input,
		"message.usage.cache_read_input_tokens":          cacheRead, "message.usage.cache_creation_input_tokens": cacheWrite,
		"message.usage.cache_creation.ephemeral_1h_input_tokens": cacheWriteHour,
		"delta.stop_reason": last, "error": failure,
	}),
	cacheApart: true,
	endsWith:   output,
}

var generateContent = &dialect{
	provider: gemini,
	caps:     []string{"generationConfig.maxOutputTokens"},
	copies:   []string{"generationConfig.candidateCount"},
	thinking: "generationConfig.thinkingConfig.thinkingBudget",
	options: []option{
		{"serviceTier", serviceTiers}, {"cachedContent", nil}, {"continuationToken", nil},
		{"generationConfig.responseModalities", []string{"text"}},
	},
	prompt: prompt{
		roots: []string{"contents", "systemInstruction"}, nests: []string{"parts", "functionResponse"}, kind: byField,
		images: []string{"image/*"}, tools: []string{"functionDeclarations", "function_declarations"}, toolsByField: true,
	},
	counters: []*counter{geminiCounter, vertexCounter},
	usage: paths(map[string]slot{
		"usageMetadata.promptTokenCount": input, "usageMetadata.toolUsePromptTokenCount": toolInput,
		"usageMetadata.cachedContentTokenCount": cacheRead,
		"usageMetadata.candidatesTokenCount":    output, "usageMetadata.thoughtsTokenCount": thoughts,
		"candidates.finishReason": last, "error": failure,
	}),
	endsWith: input,
}

// routes gives dialects by how a path ends, since providers put many things before that.
var routes = []struct {
	suffix  string
	dialect *dialect
}{
	{"/chat/completions", chat}, {"/responses", responses}, {"/embeddings", embeddings}, {"/v1/messages", messages},
	{":generatecontent", generateContent}, {":streamgeneratecontent", generateContent},
}

// freeRoutes cost nothing, and show nothing of another caller's.
var freeRoutes = regexp.MustCompile(`^(GET .*/v1\w*/models(/[^/]+)?|POST .*(/v1/messages/count_tokens|/responses/input_tokens|/models/[^/]+:counttokens))$`)

// A route is what a request's method and path say of it.
type route struct {
	path    string   // in normal form, or empty if servers disagree on what it means
	dialect *dialect // nil unless it is a call that can be metered
	suffix  string   // of the path, by which the dialect was known
}

func routeOf(r *http.Request) route {
	normal, others := attr.NormalPath(r.URL.EscapedPath())
	// Either header can make a call of a GET, which would pass as free. Google's servers obey the second.
	disguised := r.Header["Upgrade"] != nil || r.Header["X-Http-Method-Override"] != nil
	if others != nil || disguised && r.Method != http.MethodPost {
		return route{}
	}
	for _, known := range routes {
		if r.Method == http.MethodPost && strings.HasSuffix(normal, known.suffix) {
			return route{normal, known.dialect, known.suffix}
		}
	}
	return route{path: normal}
}

// base returns a call's path without its suffix, in the caller's letter case.
func (r route) base(call *http.Request) string {
	sent := path.Clean(call.URL.Path)
	if len(sent) != len(r.path) || !strings.EqualFold(sent, r.path) {
		sent = r.path
	}
	return sent[:len(sent)-len(r.suffix)]
}

// model returns the one that the path names, as Gemini's and Azure's do. It counts whatever the body says.
func (r route) model() string {
	if r.dialect == generateContent {
		return r.path[strings.LastIndexByte(r.path, '/')+1 : strings.LastIndexByte(r.path, ':')]
	}
	for _, before := range [...]string{"/deployments/", "/engines/"} {
		if _, rest, found := strings.Cut(r.path, before); found {
			name, _, _ := strings.Cut(rest, "/")
			return name
		}
	}
	return ""
}

// provider returns whose conventions the caller expects.
func (r route) provider(h http.Header) *provider {
	switch {
	case r.dialect != nil:
		return r.dialect.provider
	case h["Anthropic-Version"] != nil:
		return anthropic
	case h["X-Goog-Api-Key"] != nil || strings.HasPrefix(r.path, "/v1beta/"):
		return gemini
	}
	return openAI
}

// listed reports whether a word is in a list, whose entries may end in *.
func listed(list []string, word string) bool {
	for _, entry := range list {
		if prefix, open := strings.CutSuffix(entry, "*"); entry == word || open && strings.HasPrefix(word, prefix) {
			return true
		}
	}
	return false
}
