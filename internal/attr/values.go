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
type Values struct {
	Addr                         netip.Addr
	Method, Host, Path, RawQuery string
	Header                       http.Header
	Pairs                        []Pair

	// Pick says which value counts of a header, parameter or cookie that has several.
	Pick Pick
	// Disputed is set once Get has met such a one.
	Disputed bool

	resolved string // the readings of Path, once needed
	others   []string
	scans    int
	index    map[Name]ends
}

// Pick chooses between the values of a repeated attribute. Some frameworks read the first and some the last.
type Pick uint8

// With Neither the attribute counts as missing, or a spare value would buy a new key.
const (
	Neither Pick = iota
	First
	Last
)

// ends are the first and last values of an attribute.
type ends struct {
	first, last string
	found       bool
}

func (e ends) with(value string) ends {
	if !e.found {
		return ends{value, value, true}
	}
	return ends{e.first, value, true}
}

func (v *Values) pick(e ends) string {
	if e.first == e.last {
		return e.first
	}
	v.Disputed = true
	return [...]string{"", e.first, e.last}[v.Pick]
}

// Prepare moves what callers may give in more than one way to one place. Call it before Get.
func (v *Values) Prepare() error {
	v.resolved, v.scans, v.index, v.Disputed = "", 0, nil, false
	v.Addr = normalAddr(v.Addr)
	for _, p := range v.Pairs {
		switch builtIn(p.Name) {
		case IP:
			if v.Addr = ParseAddr(strings.TrimSpace(p.Value)); !v.Addr.IsValid() && p.Value != "" {
				return fmt.Errorf("ip %.64q is not an address", p.Value)
			}
		case Method:
			v.Method = p.Value
		case Host:
			v.Host = p.Value
		case Path:
			v.Path = p.Value
		}
	}
	return nil
}

// Get returns an attribute's value, or "" if the request lacks it. IP is read from Addr.
func (v *Values) Get(n Name) string {
	var value string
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
		return strings.ToUpper(v.Method)
	case Custom:
		for _, p := range v.Pairs {
			if p.Name == n.Field {
				return p.Value
			}
		}
		return ""
	case Header:
		if lines := v.Header[n.Field]; len(lines) > 0 {
			value = v.pick(ends{first: lines[0], last: lines[len(lines)-1]})
		}
	case Query:
		value = unescapeQuery(v.pick(v.field(n)))
	case Cookie:
		value = unescape(strings.Trim(v.pick(v.field(n)), `" `))
	}
	if value == "" {
		value = v.supplied(n)
	}
	return value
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
		for field := range v.Header {
			more = more && yield(Name{Header, field})
		}
		for name := range v.fields {
			more = more && yield(name)
		}
	}
}

// supplied finds a header, parameter or cookie that the caller gave as a pair.
func (v *Values) supplied(n Name) string {
	for _, p := range v.Pairs {
		kind, field, _ := strings.Cut(p.Name, ".")
		if strings.EqualFold(kind, kindNames[n.Kind]) && (field == n.Field || n.Kind == Header && strings.EqualFold(field, n.Field)) {
			return p.Value
		}
	}
	return ""
}

// maxScans is how often a request's query and cookies are searched before they are indexed. Without
// an index, many parameters met by many rules would take the product of their numbers.
const maxScans = 16

// field returns the values of a parameter or a cookie, undecoded.
func (v *Values) field(n Name) (e ends) {
	if v.scans++; v.scans <= maxScans {
		for name, value := range v.fields {
			if name == n {
				e = e.with(value)
			}
		}
		return e
	}
	if v.index == nil {
		v.index = map[Name]ends{}
		for name, value := range v.fields {
			v.index[name] = v.index[name].with(value)
		}
	}
	return v.index[n]
}

// fields yields the query's parameters and then the cookies, with their values undecoded.
func (v *Values) fields(yield func(Name, string) bool) {
	query := v.RawQuery
	if query == "" {
		_, query, _ = strings.Cut(v.Path, "?")
	}
	for pair := range strings.SplitSeq(query, "&") {
		pair, _, _ = strings.Cut(pair, "#") // some servers stop at a #, and others read on
		if name, value, _ := strings.Cut(pair, "="); !yield(Name{Query, unescapeQuery(name)}, value) {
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

func unescapeQuery(s string) string { return unescape(strings.ReplaceAll(s, "+", " ")) }
