package llm

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

const (
	maxModelBytes = 256
	maxCopies     = 1024
)

// A bound is the most that a call can use, as far as its body tells.
type bound struct {
	model string
	// input is the most tokens of text, of which the provider adds added.
	input, added int64
	// fileEnds has the offset in the body at which each encoded file ends.
	fileEnds map[int64]bool
	// media counts whatever has a cost that the body does not show, and images those that are images.
	media, images int64
	// unbounded names the others.
	unbounded []string

	// outputCap is the cap on each answer, or 0 if the call states none. It is no use below leastCap.
	outputCap, leastCap int64
	// copies is the number of answers, each of which may have extraOutput past the cap.
	copies, extraOutput int64

	writesCache, writesForAnHour bool
	// lacksUsage says that the answer is a stream which will have no usage unless we ask.
	lacksUsage bool
}

// parseBody returns a body's outermost object, which points into data.
func parseBody(data []byte) (object, error) {
	// Servers disagree on which of two fields with one name counts, and this refuses any such pair.
	if !jsontext.Value(data).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return object{}, errors.New("the body must be uncompressed JSON that repeats no field")
	}
	root := gjson.Parse(unsafe.String(unsafe.SliceData(data), len(data)))
	if !root.IsObject() {
		return object{}, errors.New("the body must be a JSON object")
	}
	return object{fault: new(error)}.open(root), nil
}

// bound reads a call's body, which has the given size.
func (d *dialect) bound(body object, size int) (bound, error) {
	b := bound{model: strings.Clone(body.field("model").Str), input: int64(size), copies: 1}
	b.measure(&d.prompt, body)
	for _, o := range d.options {
		body.each(o.path, func(v gjson.Result) {
			if v.Type != gjson.False && v.Raw != `""` && !listed(o.harmless, strings.ToLower(v.Str)) {
				b.addUnbounded(o.path)
			}
		})
	}

	for _, path := range d.caps {
		b.outputCap = max(b.outputCap, body.count(path))
	}
	for _, path := range d.copies {
		b.copies = max(b.copies, body.count(path))
	}
	if d.thinksWithinCap {
		b.leastCap = body.count(d.thinking) + 1
	} else if d.thinking != "" {
		b.extraOutput = body.count(d.thinking)
	}
	if d.predicted != "" {
		b.extraOutput += int64(len(body.get(d.predicted).Raw))
	}
	b.lacksUsage = body.flag("stream") && d.askUsage != "" && !body.flag(d.askUsage)

	switch {
	case b.copies > maxCopies:
		return b, fmt.Errorf("the call asks for more than %d answers", maxCopies)
	case len(b.model) > maxModelBytes:
		return b, fmt.Errorf("the model's name is over %d bytes", maxModelBytes)
	}
	return b, *body.fault
}

func (b *bound) addUnbounded(name string) {
	if b.media++; len(b.unbounded) == 0 || b.unbounded[len(b.unbounded)-1] != name {
		b.unbounded = append(b.unbounded, strings.Clone(name))
	}
}

// capEdits returns what makes limit the most that any field of the call allows as output.
func (d *dialect) capEdits(body object, limit int64) (edits []edit) {
	stated := false
	for _, path := range d.caps {
		if body.get(path).Type == gjson.Null {
			continue
		}
		if stated = true; body.count(path) > limit || body.count(path) == 0 {
			edits = append(edits, body.set(path, fmt.Sprint(limit)))
		}
	}
	if !stated {
		edits = append(edits, body.set(d.caps[0], fmt.Sprint(limit)))
	}
	return edits
}
