package llm

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A counter is an endpoint at which an upstream counts a prompt's tokens without running the model.
type counter struct {
	// path takes the place of the end of the call's path, and with outsideVersion of a /v1 before that.
	path           string
	outsideVersion bool
	// format makes the body from the model's name and the prompt, both escaped for JSON.
	format string
	// fields are those of the call that make the prompt. The endpoints refuse most others. A counter
	// with none knows nothing of the call's API, and is sent the text of the whole body.
	fields []string
	// sample is a prompt that any model can count.
	sample string
	answer *node
}

var (
	inputTokens = paths(map[string]slot{"input_tokens": input})
	totalTokens = paths(map[string]slot{"totalTokens": input})
)

var messagesCounter = &counter{
	path: "/v1/messages/count_tokens", format: `{"model":"%s",%s}`, answer: inputTokens,
	fields: []string{"messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format"},
	sample: `"messages":[{"role":"user","content":"a"}]`,
}

var responsesCounter = &counter{
	path: "/responses/input_tokens", format: `{"model":"%s",%s}`, answer: inputTokens,
	fields: []string{
		"input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning", "previous_response_id", "conversation",
	},
	sample: `"input":"a"`,
}

// OpenAI has no counter for chat, but a model reads text alike in both APIs.
var openAITextCounter = &counter{path: "/responses/input_tokens", format: `{"model":"%s","input":"%s"}`, answer: inputTokens, sample: "a"}

var vLLMCounter = &counter{
	path: "/tokenize", outsideVersion: true, format: `{"model":"%s","prompt":"%s"}`, answer: paths(map[string]slot{"count": input}), sample: "a",
}

var geminiCounter = &counter{
	path: ":countTokens", format: `{"generateContentRequest":{"model":"models/%s",%s}}`, answer: totalTokens,
	fields: []string{"contents", "systemInstruction", "tools"},
	sample: `"contents":[{"role":"user","parts":[{"text":"a"}]}]`,
}

// Vertex AI takes the same fields with nothing around them.
var vertexCounter = &counter{path: ":countTokens", format: `{%[2]s}`, answer: totalTokens, fields: geminiCounter.fields, sample: geminiCounter.sample}

func (k *counter) pathFrom(base string) string {
	if k.outsideVersion {
		base = strings.TrimSuffix(base, "/v1")
	}
	return base + k.path
}

func (k *counter) body(model, prompt string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, model) // it replaces what is not UTF-8
	return fmt.Appendf(nil, k.format, quoted[1:len(quoted)-1], prompt)
}

// promptFor returns what a counter is sent of the call, and the tokens to hold for the rest.
func (c *Call) promptFor(k *counter) (prompt string, rest int64) {
	var b strings.Builder
	if k.fields == nil {
		rest = c.eachText(func(quoted []byte) {
			b.Write(quoted[1 : len(quoted)-1])
			b.WriteString(`\n`)
		})
		return b.String(), rest
	}
	rest = templateTokens
	for _, f := range c.body.fields {
		if !slices.ContainsFunc(k.fields, func(name string) bool { return alike(f.name, name) }) {
			rest += int64(len(f.name) + len(f.value.Raw))
			continue
		}
		if b.Len() > 0 {
			b.WriteByte(',')
		}
		b.WriteString(`"` + f.name + `":`)
		b.WriteString(f.value.Raw)
	}
	return b.String(), rest
}

// eachText visits every name and string in the body but its encoded files, since tools and their
// arguments are input too. It returns the tokens to hold for all that lies between them.
func (c *Call) eachText(visit func(quoted []byte)) (rest int64) {
	in := jsontext.NewDecoder(bytes.NewBuffer(c.data), jsontext.AllowInvalidUTF8(true))
	for kind := in.PeekKind(); kind != 0; kind = in.PeekKind() { // it is valid, so only its end stops this
		rest++
		if strings.IndexByte("{}[]", byte(kind)) >= 0 {
			_, _ = in.ReadToken()
			continue
		}
		switch value, _ := in.ReadValue(); {
		case kind == '"' && !c.fileEnds[in.InputOffset()]:
			visit(value)
		case kind != '"' && c.dialect != embeddings: // there a number is the id of one token
			rest += int64(len(value)) + 1
		}
	}
	return rest + c.added
}
