package llm

import (
	"slices"
	"testing"
)

var dialects = []*dialect{chat, responses, embeddings, messages, generateContent}

// Whatever the body, edits leave it valid and say what they were meant to.
func FuzzEdits(f *testing.F) {
	f.Add([]byte(` {"stream":true,"stream_options":{ },"max_tokens":"9","generation_config":{"a":1}}`))
	f.Add([]byte(`{"max_completion_tokens":null,"messages":[{"content":[{"type":"image","source":{"data":"x"}}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		body, err := parseBody(data)
		if err != nil {
			return
		}
		for _, d := range dialects {
			b, err := d.bound(body, len(data))
			if err != nil || d.caps == nil || len(data) > 2*maxFields {
				continue
			}
			edits := d.capEdits(body, 5)
			if b.lacksUsage {
				edits = append(edits, body.set(d.askUsage, "true"))
			}
			edited := apply(slices.Clone(data), edits)
			again, err := parseBody(edited)
			if err == nil {
				b, err = d.bound(again, len(edited))
			}
			if err != nil || b.lacksUsage || b.outputCap < 1 || b.outputCap > 5 || b.input < 0 {
				t.Errorf("%s became %s: %+v, %v", data, edited, b, err)
			}
		}
	})
}

// Whatever the body, each counter is sent valid JSON, and the estimate of a text is at most its bytes.
func FuzzCounting(f *testing.F) {
	f.Add([]byte(`{"model":"a\"%s","input":[1,"\ud83d\\",null],"messages":[{"content":[{"type":"image","source":{"data":"x"}}]}],"tools":[]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if n := estimate(data); n > int64(len(data)) {
			t.Errorf("%q is estimated at %d", data, n)
		}
		body, err := parseBody(data)
		if err != nil {
			return
		}
		for _, d := range dialects {
			c := &Call{dialect: d, data: data, body: body}
			c.bound, _ = d.bound(body, len(data))
			for _, k := range d.counters {
				fields, _ := c.promptFor(k)
				text, _ := c.allText()
				for _, prompt := range []string{fields, k.promptOf(text)} {
					if _, err := parseBody(k.body(c.model, prompt)); err != nil && prompt != "" {
						t.Errorf("%s became %s", data, k.body(c.model, prompt))
					}
				}
			}
		}
	})
}

// However an answer is cut into pieces, it reads the same.
func FuzzScanner(f *testing.F) {
	f.Add([]byte("data: {\"choices\":[],\"usage\":{\"prompt_tokens\":12,\"a\\\"\":[{}]}}\r\n\r\ndata: [DONE]\n\n"), true)
	f.Add([]byte(`[{"usageMetadata":{"promptTokenCount":1e2},"candidates":[{"finishReason":"STOP"}]}]`), false)
	f.Fuzz(func(t *testing.T, data []byte, events bool) {
		for _, d := range dialects {
			read := func(size int) report {
				r := report{dialect: d}
				s := scanner{root: d.usage, listener: &r, events: events}
				for rest := data; len(rest) > 0; {
					n, _ := s.scan(rest[:min(size, len(rest))])
					rest = rest[n:]
				}
				return r
			}
			if whole, bytewise := read(len(data)), read(1); whole != bytewise {
				t.Errorf("%q reads as %+v, but by the byte as %+v", data, whole, bytewise)
			}
		}
	})
}
