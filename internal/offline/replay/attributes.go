package replay

import (
	"slices"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/rules"
)

// attributes is what the rules read of a request. Nothing else is kept of a log's lines.
type attributes struct {
	method, host, path, query bool
	others                    []string
	ipv6Prefix                int // by which addresses are grouped; a second file may differ
}

func (a *attributes) add(f *rules.File) {
	a.ipv6Prefix = f.IPv6Prefix
	names := slices.Concat(namesIn(f.Allow), namesIn(f.Deny))
	for _, members := range f.Plans {
		names = append(names, namesIn(members.Match)...)
	}
	for _, priority := range f.Priorities {
		names = append(names, namesIn(priority.Match)...)
	}
	if len(f.Proxies.Trusted) > 0 {
		names = append(names, attr.Name{Kind: attr.Header, Field: f.Proxies.Header})
	}
	for _, r := range f.Rules {
		names = append(names, needs(r)...)
		if r.Plans != nil {
			names = append(names, custom("plan"))
		}
	}
	for _, name := range madeFrom(f, names...) {
		a.method, a.host = a.method || name.Kind == attr.Method, a.host || name.Kind == attr.Host
		a.path, a.query = a.path || name.Kind == attr.Path, a.query || name.Kind == attr.Query
		if name.Kind == attr.Cookie {
			a.addOther("header.Cookie")
		}
		if name.Kind >= attr.Custom {
			a.addOther(name.String())
		}
	}
}

func (a *attributes) addOther(name string) {
	if !slices.Contains(a.others, name) {
		a.others = append(a.others, name)
	}
}

// needs returns the attributes that a rule cannot work without.
func needs(r *rules.Rule) []attr.Name {
	names := slices.Concat(r.Key, r.Queue.Fair, namesIn(r.Match), namesIn(r.Except))
	if r.CostName != "" {
		names = append(names, custom(r.CostName))
	}
	if r.RefundOn != nil {
		names = append(names, custom("status"))
	}
	return names
}

func namesIn(m rules.Match) (names []attr.Name) {
	for _, c := range slices.Concat(m...) {
		names = append(names, c.Attr)
	}
	return names
}

func custom(field string) attr.Name { return attr.Name{Kind: attr.Custom, Field: field} }
