package llm

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// What providers add to a prompt, in tokens. The marks around each message take fewer than its JSON has bytes.
const (
	templateTokens    = 64   // a default system prompt
	schemaTokens      = 1024 // instructions for calling tools, or for answering in a format
	builtInToolTokens = 4096 // the definition of a tool that the call only names
)

// maxNesting bounds how deep parts lie in parts, since each level reads its text again.
const maxNesting = 8

// A prompt says what a dialect's input is made of. A kind of part or tool that it does not list
// cannot be bounded, so that what providers add later is refused and not missed.
type prompt struct {
	// roots are the fields of the body that hold parts, and nests the fields of a part that hold more.
	roots, nests []string
	// kind names a part's kind, or returns "" for one that only wraps others.
	kind         func(object) string
	text, images []string
	// schemas are the fields, besides tools, for which the provider adds instructions.
	schemas []string
	// tools are the kinds that the body defines, and builtInTools those that the provider does. The
	// client runs both.
	tools, builtInTools []string
	toolsByField        bool
	// cacheMark is the field without which nothing is written to the cache, if there is such a field.
	cacheMark string
}

func byType(part object) string {
	kind := part.field("type").Str
	switch kind {
	case "base64", "url": // a document's source
		return "document." + kind
	case "":
		for _, f := range part.fields { // vLLM takes media with no type, and a message's audio is a stored one
			if f.value.Type != gjson.Null && (strings.HasSuffix(f.name, "_url") || strings.HasSuffix(f.name, "audio")) {
				return f.name
			}
		}
	}
	return kind
}

// byItem also knows the items that stand for something which the provider has stored.
func byItem(part object) string {
	kind := part.field("type").Str
	if kind == "" && !part.field("role").Exists() || kind == "reasoning" && part.field("encrypted_content").Str == "" {
		return "item_reference"
	}
	return kind
}

func byField(part object) string {
	for _, name := range [...]string{"fileData", "inlineData"} {
		if data := part.field(name); data.Type != gjson.Null {
			return cmp.Or(strings.ToLower(part.open(data).field("mimeType").Str), name)
		}
	}
	return ""
}

// measure bounds the input of a call, beginning from the size of its body: no token is shorter than a byte.
func (b *bound) measure(p *prompt, body object) {
	for _, name := range p.roots {
		items(body.field(name), func(v gjson.Result) { b.addPart(p, body, v, 0) })
	}
	instructed := false
	items(body.field("tools"), func(v gjson.Result) {
		instructed = true
		b.addTool(p, body.open(v))
	})
	for _, name := range p.schemas {
		instructed = instructed || body.field(name).Type != gjson.Null
	}
	if b.added += templateTokens; instructed {
		b.added += schemaTokens
	}
	b.input += b.added
	b.noteCaching(p, body)
}

func (b *bound) addPart(p *prompt, parent object, v gjson.Result, depth int) {
	if !v.IsObject() {
		return
	}
	if depth > maxNesting {
		parent.fail("the content is nested more than %d deep", maxNesting)
		return
	}
	part := parent.open(v)
	b.noteCaching(p, part)
	kind := p.kind(part)
	if listed(p.images, kind) && (part.field("role").Exists() || part.field("parts").Exists()) {
		kind = "" // a message that claims to be an image still has its parts read
	}
	switch {
	case kind == "" || listed(p.text, kind):
		for _, name := range p.nests {
			items(part.field(name), func(inner gjson.Result) { b.addPart(p, part, inner, depth+1) })
		}
	case listed(p.images, kind):
		b.leaveOutFiles(part, 0)
		b.media++
		b.images++
	default:
		b.leaveOutFiles(part, 0)
		b.addUnbounded(kind)
	}
}

// leaveOutFiles takes the encoded file in a part out of the input. Any text beside it still counts.
func (b *bound) leaveOutFiles(part object, depth int) {
	for _, f := range part.fields {
		switch {
		case f.value.IsObject() && depth == 0 && listed(fileFields, f.name):
			b.leaveOutFiles(part.open(f.value), 1)
		case f.value.Type == gjson.String && listed(fileFields, f.name):
			if b.fileEnds == nil {
				b.fileEnds = map[int64]bool{}
			}
			b.input -= int64(len(f.value.Raw))
			b.fileEnds[int64(f.value.Index+len(f.value.Raw))] = true
		}
	}
}

var fileFields = []string{"data", "url", "image_url", "source", "file", "file_data", "input_audio", "inlineData", "inline_data"}

func (b *bound) addTool(p *prompt, tool object) {
	b.noteCaching(p, tool)
	kinds := []string{tool.field("type").Str}
	if p.toolsByField {
		kinds = kinds[:0]
		for _, f := range tool.fields {
			if f.value.Type != gjson.Null {
				kinds = append(kinds, f.name)
			}
		}
	}
	for _, kind := range kinds {
		if listed(p.builtInTools, kind) {
			b.added += builtInToolTokens
		} else if !listed(p.tools, kind) {
			b.addUnbounded(cmp.Or(kind, "tools"))
		}
	}
}

func (b *bound) noteCaching(p *prompt, o object) {
	if p.cacheMark == "" {
		b.writesCache = true
	} else if mark := o.field(p.cacheMark); mark.Type != gjson.Null {
		b.writesCache = true
		b.writesForAnHour = b.writesForAnHour || o.open(mark).field("ttl").Str == "1h"
	}
}
