package match

import (
	"net/netip"
	"strings"
)

// texts maps patterns of the forms "text", "text*", "*text" and "*" to values.
type texts[V any] struct {
	exact, prefixes, suffixes    map[string]*V
	prefixLengths, suffixLengths []int
	any                          *V

	// The first exact pattern. It is usually the only one, and comparing is quicker than hashing.
	firstText string
	first     *V
}

func (t *texts[V]) entry(pattern string) *V {
	if pattern == "*" {
		if t.any == nil {
			t.any = new(V)
		}
		return t.any
	}
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		t.prefixLengths = include(t.prefixLengths, len(prefix))
		return entry(&t.prefixes, prefix)
	}
	if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
		t.suffixLengths = include(t.suffixLengths, len(suffix))
		return entry(&t.suffixes, suffix)
	}
	if t.first == nil {
		t.firstText, t.first = pattern, new(V)
	}
	if pattern == t.firstText {
		return t.first
	}
	return entry(&t.exact, pattern)
}

func (t *texts[V]) isEmpty() bool {
	return t.first == nil && t.any == nil && t.prefixes == nil && t.suffixes == nil
}

// find calls found with the value of each pattern that text fits. Empty text fits none.
func (t *texts[V]) find(text string, found func(*V)) {
	if text == "" {
		return
	}
	try := func(v *V) {
		if v != nil {
			found(v)
		}
	}
	if text == t.firstText {
		found(t.first)
	} else if t.exact != nil {
		try(t.exact[text])
	}
	try(t.any)
	for _, n := range t.prefixLengths {
		try(t.prefixes[text[:min(n, len(text))]])
	}
	for _, n := range t.suffixLengths {
		try(t.suffixes[text[max(len(text)-n, 0):]])
	}
}

// include adds n to a set in ascending order. It is quickest if n belongs near the end.
func include(set []int, n int) []int {
	at := len(set)
	for ; at > 0 && set[at-1] >= n; at-- {
		if set[at-1] == n {
			return set
		}
	}
	set = append(set, n)
	for i := len(set) - 1; i > at; i-- {
		set[i], set[i-1] = set[i-1], n
	}
	return set
}

// paths is a trie of path patterns, one segment a level.
type paths struct {
	nodes    []*node // of the patterns that end here
	segments texts[paths]
	skip     *paths // what follows a ** here
	depth    int    // the most segments that a pattern has below here
}

func (p *paths) entry(pattern string) *[]*node {
	segments := strings.FieldsFunc(pattern, func(r rune) bool { return r == '/' })
	for i, segment := range segments {
		p.depth = max(p.depth, len(segments)-i)
		if segment != "**" {
			p = p.segments.entry(segment)
			continue
		}
		if p.skip == nil {
			p.skip = new(paths)
		}
		p = p.skip
	}
	return &p.nodes
}

// find reaches the nodes of the patterns that fit rest, which is empty or starts with a slash.
func (p *paths) find(s *Search, rest string) {
	if p.skip != nil {
		// A pattern has one ** at most, so what follows it is held to the end of the path.
		s.reach(&p.skip.nodes)
		for n, tail := 0, len(rest); n < p.skip.depth && tail > 0; n++ {
			tail = strings.LastIndexByte(rest[:tail], '/')
			p.skip.find(s, rest[tail:])
		}
	}
	if rest == "" {
		s.reach(&p.nodes)
		return
	}
	if p.segments.isEmpty() {
		return
	}
	end := 1
	for end < len(rest) && rest[end] != '/' {
		end++
	}
	p.segments.find(rest[1:end], func(next *paths) { next.find(s, rest[end:]) })
}

// networks maps networks to nodes, with one look-up for each prefix length in use.
type networks struct {
	nodes   map[netip.Prefix]*[]*node
	lengths []int
}

func (t *networks) entry(pattern string) *[]*node {
	network := netip.MustParsePrefix(pattern)
	t.lengths = include(t.lengths, network.Bits())
	return entry(&t.nodes, network)
}

func (t *networks) find(s *Search, addr netip.Addr) {
	for _, bits := range t.lengths {
		if bits > addr.BitLen() {
			continue
		}
		if nodes := t.nodes[netip.PrefixFrom(addr, bits).Masked()]; nodes != nil {
			s.reach(nodes)
		}
	}
}
