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
	// format makes the body from the model's name, escaped for JSON, and the prompt.
	format string
	// fields are those of the call that make the prompt. The endpoints refuse most others. A counter
	// with none knows nothing of the call's API, and is sent the text of the whole body.
	fields []string
	// plain makes a prompt from a JSON string.
	plain string
}

const modelAndPrompt = `{"model":"%s",%s}`

var messagesCounter = &counter{
	path: "/v1/messages/count_tokens", format: modelAndPrompt, plain: `"messages":[{"role":"user","content":%s}]`,
	fields: []string{"messages", "system", "tools", "tool_choice", "thinking", "output_config", "output_format"},
}

var responsesCounter = &counter{
	path: "/responses/input_tokens", format: modelAndPrompt, plain: `"input":%s`,
	fields: []string{
		"input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning", "previous_response_id", "conversation",
	},
}

// OpenAI has no counter for chat, but a model reads text alike in both APIs.
var openAITextCounter = &counter{path: responsesCounter.path, format: modelAndPrompt, plain: responsesCounter.plain}

var vLLMCounter = &counter{path: "/tokenize", outsideVersion: true, format: modelAndPrompt, plain: `"prompt":%s`}

var geminiCounter = &counter{
	path: ":countTokens", format: `{"generateContentRequest":{"model":"models/%s",%s}}`, plain: `"contents":[{"role":"user","parts":[{"text":%s}]}]`,
	fields: []string{"contents", "systemInstruction", "tools"},
}

// Vertex AI takes the same fields with nothing around them.
var vertexCounter = &counter{path: geminiCounter.path, format: `{%[2]s}`, plain: geminiCounter.plain, fields: geminiCounter.fields}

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

// promptOf returns a prompt that is only a text, which any model can count.
func (k *counter) promptOf(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return fmt.Sprintf(k.plain, quoted)
}

// allText returns the text of the whole body, and the tokens to hold for the rest.
func (c *Call) allText() (text string, rest int64) {
	var b strings.Builder
	rest = c.eachText(func(text []byte) {
		b.Write(text)
		b.WriteByte('\n')
	})
	return b.String(), rest
}

// promptFor returns the fields of the call that a counter takes, and the tokens to hold for the rest.
func (c *Call) promptFor(k *counter) (prompt string, rest int64) {
	var b strings.Builder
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
func (c *Call) eachText(visit func(text []byte)) (rest int64) {
	var text []byte
	in := jsontext.NewDecoder(bytes.NewBuffer(c.data), jsontext.AllowInvalidUTF8(true))
	for kind := in.PeekKind(); kind != 0; kind = in.PeekKind() { // it is valid, so only its end stops this
		rest++
		if strings.IndexByte("{}[]", byte(kind)) >= 0 {
			_, _ = in.ReadToken()
			continue
		}
		switch value, _ := in.ReadValue(); {
		case kind == '"' && !c.fileEnds[in.InputOffset()]:
			text, _ = jsontext.AppendUnquote(text[:0], value) // it replaces what is not UTF-8, on which a counter would fail
			visit(text)
		case kind != '"' && c.dialect != embeddings: // there a number is the id of one token
			rest += int64(len(value)) + 1
		}
	}
	return rest + c.added
}
