package rules

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Error is one fault in a rules file.
type Error struct {
	File  string
	Line  int // 0 if the fault is the whole file's
	Cause string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Cause
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause)
}

const maxErrors = 10

// reader walks a YAML tree. Its methods note a fault and return a zero value, so that one pass
// reports several faults.
type reader struct {
	file   string
	errs   []*Error
	budget int // what may yet be read, in bytes; an alias costs as much as writing its text out
}

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	if len(r.errs) < maxErrors {
		r.errs = append(r.errs, &Error{r.file, n.Line, fmt.Sprintf(format, args...)})
	}
}

// check notes err, if any, and reports whether there was none.
func (r *reader) check(n *yaml.Node, err error) bool {
	if err != nil {
		r.fail(n, "%v", err)
	}
	return err == nil
}

// measure spends the budget on n with its aliases written out, and stops when it runs out. Once it
// has passed, the rest of the reader can follow aliases freely.
func (r *reader) measure(n *yaml.Node, depth int) error {
	if r.budget -= 1 + len(n.Value); r.budget < 0 {
		return &Error{r.file, n.Line, fmt.Sprintf("with its aliases written out, the file is over %d MiB", MaxBytes>>20)}
	}
	if depth > maxDepth {
		return &Error{r.file, n.Line, fmt.Sprintf("nested more than %d deep, or an alias refers to itself", maxDepth)}
	}
	if n.Alias != nil {
		return r.measure(n.Alias, depth+1)
	}
	for _, child := range n.Content {
		if err := r.measure(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Alias != nil {
		return n.Alias
	}
	return n
}

func isMap(n *yaml.Node) bool { return resolve(n).Kind == yaml.MappingNode }

// list returns the items of a list. A lone item needs no brackets.
func list(n *yaml.Node) []*yaml.Node {
	switch n = resolve(n); {
	case n.Kind == yaml.SequenceNode:
		return n.Content
	case n.Tag == "!!null":
		return nil
	}
	return []*yaml.Node{n}
}

type pair struct{ name, value *yaml.Node }

// pairs returns the entries of a map, followed by those merged in with << that it does not replace.
func (r *reader) pairs(n *yaml.Node, what string) (pairs []pair) {
	if !isMap(n) {
		r.fail(n, "%s must be a map of names to values", what)
		return nil
	}
	var merged []pair
	lines := map[string]int{}
	for entry := range slices.Chunk(resolve(n).Content, 2) {
		name := resolve(entry[0])
		if name.Tag == "!!merge" {
			for _, source := range list(entry[1]) {
				merged = append(merged, r.pairs(source, "what << merges")...)
			}
		} else if line, repeated := lines[name.Value]; repeated {
			r.fail(name, "%q is already set on line %d", name.Value, line)
		} else {
			lines[name.Value] = name.Line
			pairs = append(pairs, pair{name, entry[1]})
		}
	}
	for _, p := range merged {
		if _, replaced := lines[p.name.Value]; !replaced {
			lines[p.name.Value] = p.name.Line
			pairs = append(pairs, p)
		}
	}
	return pairs
}

// fields holds a map's values by the names that its section allows.
type fields map[string]*yaml.Node

// fields reads a map whose names are fixed. Letter case, and - for _, make no difference.
func (r *reader) fields(n *yaml.Node, s section) fields {
	f := fields{}
	for _, p := range r.pairs(n, s.name) {
		name := strings.ReplaceAll(strings.ToLower(p.name.Value), "-", "_")
		if f[name] != nil {
			r.fail(p.name, "%q is already set on line %d", name, f[name].Line)
		} else if slices.Contains(s.fields, name) {
			f[name] = p.value
		} else {
			r.fail(p.name, "unknown field %.64q in %s; %s", p.name.Value, s.name, s.hint(name))
		}
	}
	return f
}

// fieldsOr is fields for a section that may be written as just the value of its main field.
func (r *reader) fieldsOr(n *yaml.Node, s section, main string) fields {
	if !isMap(n) {
		return fields{main: n}
	}
	return r.fields(n, s)
}

// get reads a field with read, or returns fallback if it is not set.
func get[T any](f fields, name string, read func(*yaml.Node) T, fallback T) T {
	if f[name] == nil {
		return fallback
	}
	return read(f[name])
}

// parsed reads a single value with parse.
func parsed[T any](r *reader, n *yaml.Node, parse func(string) (T, error)) (value T) {
	switch scalar := resolve(n); {
	case scalar.Kind != yaml.ScalarNode:
		r.fail(n, "expected one value, not a list or a map")
	case scalar.Tag == "!!null":
		r.fail(n, "the value is missing")
	default:
		v, err := parse(scalar.Value)
		if r.check(n, err) {
			return v
		}
	}
	return value
}

func (r *reader) text(n *yaml.Node) string {
	return parsed(r, n, func(s string) (string, error) { return s, nil })
}

func (r *reader) boolean(n *yaml.Node) bool {
	return parsed(r, n, func(s string) (bool, error) {
		switch strings.ToLower(s) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, fmt.Errorf("%.64q is not true or false", s)
	})
}

// between returns a reader of whole numbers from least to most.
func between[T int | int64](r *reader, least, most T) func(*yaml.Node) T {
	return func(n *yaml.Node) T {
		return parsed(r, n, func(s string) (T, error) {
			count, err := parseCount(s)
			if err == nil && (count < int64(least) || count > int64(most)) {
				err = fmt.Errorf("%d is not between %d and %d", count, least, most)
			}
			return T(count), err
		})
	}
}

func (r *reader) duration(n *yaml.Node) time.Duration { return parsed(r, n, ParseDuration) }

// oneOf returns a reader of the given words. Letter case, and _ or a space for -, make no difference.
func oneOf[T any](r *reader, what string, words map[string]T) func(*yaml.Node) T {
	return func(n *yaml.Node) T {
		return parsed(r, n, func(s string) (T, error) {
			word := strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(s))
			value, ok := words[word]
			if !ok {
				return value, fmt.Errorf("unknown %s %.64q; %s", what, s, suggest(word, slices.Sorted(maps.Keys(words))))
			}
			return value, nil
		})
	}
}

// err returns the faults noted, in the order of their lines.
func (r *reader) err() error {
	slices.SortStableFunc(r.errs, func(a, b *Error) int { return a.Line - b.Line })
	errs := make([]error, len(r.errs))
	for i, err := range r.errs {
		errs[i] = err
	}
	return errors.Join(errs...)
}
