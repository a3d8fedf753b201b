// Package attr reads a request's attributes in the one spelling that rules are matched and keyed
// by, so that respelling a request neither dodges a rule nor earns quota.
package attr

import (
	"net/textproto"
	"strings"
)

// Kind says which part of a request an attribute comes from.
type Kind uint8

// The kinds, in the order a match tests them, except that it leaves Custom for last.
const (
	Host Kind = iota
	Path
	Method
	IP
	Custom // supplied by the caller, such as user or tenant
	Header
	Query
	Cookie
)

var kindNames = [...]string{
	Host: "host", Path: "path", Method: "method", IP: "ip",
	Header: "header", Query: "query", Cookie: "cookie",
}

// Name identifies an attribute. Two spellings of one attribute give equal Names.
type Name struct {
	Kind  Kind
	Field string // which header, parameter, cookie or custom attribute
}

// ParseName reads a name such as "ip" or "header.X-Api-Key". Whatever is not built in is Custom.
func ParseName(s string) Name {
	word, field, dotted := strings.Cut(s, ".")
	for kind, name := range kindNames {
		if name == "" || !strings.EqualFold(word, name) || dotted != (Kind(kind) >= Header) {
			continue
		}
		if Kind(kind) == Header {
			field = textproto.CanonicalMIMEHeaderKey(field)
		}
		return Name{Kind(kind), field}
	}
	return Name{Custom, s}
}

// builtIn returns the kind of ip, method, host or path in any letter case, and otherwise Custom.
func builtIn(s string) Kind {
	if s == "" {
		return Custom
	}
	var kind Kind
	switch s[0] | 0x20 {
	case 'h':
		kind = Host
	case 'p':
		kind = Path
	case 'm':
		kind = Method
	case 'i':
		kind = IP
	default:
		return Custom
	}
	if len(s) != len(kindNames[kind]) || !strings.EqualFold(s, kindNames[kind]) {
		return Custom
	}
	return kind
}

func (n Name) String() string {
	if n.Kind >= Header {
		return kindNames[n.Kind] + "." + n.Field
	}
	return kindNames[n.Kind] + n.Field
}

// Is reports whether ParseName would give n for s, and allocates nothing.
func (n Name) Is(s string) bool {
	switch {
	case n.Kind == Custom:
		return s == n.Field
	case n.Kind < Custom:
		return builtIn(s) == n.Kind
	}
	kind, field, _ := strings.Cut(s, ".")
	return strings.EqualFold(kind, kindNames[n.Kind]) && (field == n.Field || n.Kind == Header && strings.EqualFold(field, n.Field))
}

// Secret reports whether the attribute's values may be credentials.
func (n Name) Secret() bool { return n.Kind >= Header || n.InBody() }

// Under returns the rest of a custom name such as jwt.org, if it is in the given family.
func (n Name) Under(family string) (rest string, ok bool) {
	word, rest, _ := strings.Cut(n.Field, ".")
	return rest, n.Kind == Custom && word == family && rest != ""
}

// InBody reports whether the attribute is a field of the request's body.
func (n Name) InBody() bool {
	_, ok := n.Under("body")
	return ok
}
