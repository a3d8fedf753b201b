package attr

import (
	"fmt"
	"iter"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
)

// Pair is an attribute supplied by the caller.
type Pair struct{ Name, Value string }

// Values is one request's attributes. Each is put in normal form only if a rule reads it.
// Where an attribute has several values, Get gives one of them: see [Values.NextReading].
type Values struct {
	Addr                         netip.Addr
	Method, Host, Path, RawQuery string
	Header                       http.Header
	Pairs                        []Pair
	// Sources, by name, supply what Pairs does not. Caller is for them to read.
	Sources map[string]Source
	Caller  any

	resolved string // the readings of Path, once needed
	others   []string
	scans    int
	index    map[Name][]string
	repeats  []repeat
	derived  []derived
	worked   []worked
	err      error
}

// Prepare moves what callers may give in more than one way to one place. Call it before Get.
func (v *Values) Prepare() error {
	v.resolved, v.scans, v.index, v.repeats = "", 0, nil, v.repeats[:0]
	v.derived, v.err = v.derived[:0], nil
	if v.Addr.Is6() {
		v.Addr = normalAddr(v.Addr)
	}
	if len(v.worked) > 0 {
		clear(v.worked)
		v.worked = v.worked[:0]
	}
	for i := range v.Pairs {
		if builtIn(v.Pairs[i].Name) != Custom {
			return v.takeBuiltIns()
		}
	}
	return nil
}

// takeBuiltIns sets the built-in attributes that the caller gave as pairs.
func (v *Values) takeBuiltIns() error {
	var given [Custom]int
	for _, p := range v.Pairs {
		kind := builtIn(p.Name)
		if kind == Custom {
			continue
		}
		if v.set(kind, p.Value); kind == IP && !v.Addr.IsValid() && p.Value != "" {
			return fmt.Errorf("ip %.64q is not an address", p.Value)
		}
		given[kind]++
	}
	for kind, times := range &given {
		if name := (Name{Kind: Kind(kind)}); times > 1 {
			v.set(name.Kind, v.Repeated(name, v.appendSupplied(nil, name)))
		}
	}
	return nil
}

// set gives a built-in attribute a value.
func (v *Values) set(kind Kind, value string) {
	switch kind {
	case IP:
		v.Addr = ParseAddr(strings.TrimSpace(value))
	case Method:
		v.Method = value
	case Host:
		v.Host = value
	case Path:
		v.Path, v.resolved, v.index = value, "", nil
	default: // not built in
	}
}

// Get returns an attribute's value, or "" if the request lacks it. IP is read from Addr.
func (v *Values) Get(n Name) string {
	switch n.Kind {
	case Host:
		return NormalHost(v.Host)
	case Path:
		// A path that resolves in two ways counts as missing, or each spelling would be a new key.
		resolved, others := v.Paths()
		if slices.ContainsFunc(others, func(other string) bool { return path.Clean(other) != resolved }) {
			return ""
		}
		return resolved
	case Method:
		return normalMethod(v.Method)
	default: // it may have several values
	}
	for i := range v.repeats {
		if r := &v.repeats[i]; r.name == n {
			return r.values[r.at]
		}
	}
	switch values := v.appendAll(make([]string, 0, 2), n); {
	case len(values) > 1:
		return v.Repeated(n, values)
	case len(values) == 1 && values[0] != "":
		return values[0]
	case n.Kind == Custom && v.Sources != nil:
		return v.derive(n)
	}
	return ""
}

// appendAll appends every value of an attribute that is not built in, in normal form.
func (v *Values) appendAll(values []string, n Name) []string {
	switch n.Kind {
	case Header:
		values = append(values, v.Header[n.Field]...)
	case Query, Cookie:
		values = v.appendFields(values, n)
	default: // only the caller can supply it
	}
	if len(values) == 0 || len(values) == 1 && values[0] == "" {
		values = v.appendSupplied(values[:0], n)
	}
	if n.IsAuthorization() {
		for i, value := range values {
			values[i] = NormalAuthorization(value)
		}
	}
	return values
}

// Paths returns the readings of the path, as NormalPath does. Both are empty if there is no path.
func (v *Values) Paths() (resolved string, others []string) {
	if v.resolved == "" {
		v.others = nil
		if v.resolved = normalPart(v.Path); v.resolved == "" && v.Path != "" {
			p, _, _ := strings.Cut(v.Path, "#")
			p, _, _ = strings.Cut(p, "?")
			v.resolved, v.others = NormalPath(p)
		}
	}
	return v.resolved, v.others
}

// Names yields the name of every attribute that the request may have, some more than once.
func (v *Values) Names() iter.Seq[Name] {
	return func(yield func(Name) bool) {
		more := yield(Name{Kind: Host}) && yield(Name{Kind: Path}) && yield(Name{Kind: Method}) && yield(Name{Kind: IP})
		for _, p := range v.Pairs {
			more = more && yield(ParseName(p.Name))
		}
		for field := range v.Sources {
			more = more && yield(Name{Custom, field})
		}
		for field := range v.Header {
			more = more && yield(Name{Header, field})
		}
		for name := range v.fields {
			more = more && yield(name)
		}
	}
}

// IsSupplied reports whether the caller gave an attribute, if only as empty.
func (v *Values) IsSupplied(n Name) bool {
	return slices.ContainsFunc(v.Pairs, func(p Pair) bool { return n.Is(p.Name) })
}

// appendSupplied appends the values that the caller gave as pairs.
func (v *Values) appendSupplied(values []string, n Name) []string {
	for _, p := range v.Pairs {
		if n.Kind == Custom && p.Name == n.Field || n.Kind != Custom && n.Is(p.Name) {
			values = append(values, p.Value)
		}
	}
	return values
}

// maxScans is how often a request's query and cookies are searched before they are indexed. Without
// an index, many parameters met by many rules would take the product of their numbers.
const maxScans = 16

// appendFields appends the values of a parameter or a cookie, decoded.
func (v *Values) appendFields(values []string, n Name) []string {
	if v.scans++; v.scans <= maxScans {
		for name, value := range v.fields {
			if name == n {
				values = append(values, decode(n.Kind, value))
			}
		}
		return values
	}
	if v.index == nil {
		v.index = map[Name][]string{}
		for name, value := range v.fields {
			v.index[name] = append(v.index[name], decode(name.Kind, value))
		}
	}
	return append(values, v.index[n]...)
}

func decode(kind Kind, value string) string {
	if kind == Cookie {
		return unescape(strings.Trim(value, `" `))
	}
	return UnescapeQuery(value)
}

// fields yields the query's parameters and then the cookies, with their values undecoded.
func (v *Values) fields(yield func(Name, string) bool) {
	query := v.RawQuery
	if query == "" {
		_, query, _ = strings.Cut(v.Path, "?")
	}
	for pair := range strings.SplitSeq(query, "&") {
		pair, _, _ = strings.Cut(pair, "#") // some servers stop at a #, and others read on
		if name, value, _ := strings.Cut(pair, "="); !yield(Name{Query, UnescapeQuery(name)}, value) {
			return
		}
	}
	for _, line := range v.Header["Cookie"] {
		for pair := range strings.SplitSeq(line, ";") {
			if name, value, _ := strings.Cut(pair, "="); !yield(Name{Cookie, strings.TrimSpace(name)}, value) {
				return
			}
		}
	}
}

// UnescapeQuery decodes a name or a value of a query or a form, as leniently as servers do.
func UnescapeQuery(s string) string { return unescape(strings.ReplaceAll(s, "+", " ")) }
