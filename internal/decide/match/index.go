// Package match finds which of many sets of conditions a request meets, in a time that follows the
// request and not the number of sets.
//
// The sets form a tree in which each edge is one condition, shared by all sets that start alike.
// At each node, an attribute's value is looked up among the patterns of the edges, never compared
// with them in turn.
package match

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidegate/tidegate/internal/decide/attr"
)

// Condition holds when the attribute fits any of the patterns, which come from Pattern, or of the expressions.
type Condition struct {
	Attr        attr.Name
	Patterns    []string
	Expressions []Expression
	// Params are those that the patterns of a path had.
	Params []Param
	// Secret says that the attribute is made from one that may be a credential.
	Secret bool
}

// String puts the condition in words. Patterns that may be credentials are left out.
func (c Condition) String() string {
	switch {
	case slices.Contains(c.Patterns, "*"):
		return c.Attr.String() + " is present"
	case c.Secret || c.Attr.Secret():
		return c.Attr.String() + " has a listed value"
	}
	return c.Attr.String() + " " + c.alternatives()
}

// Index holds sets of conditions. The zero value is empty. Find is safe for concurrent use.
type Index struct {
	root  node
	added int // conditions so far, which numbers nodes and branches
}

type node struct {
	serial   int
	ids      []int // of the sets that end here
	branches []*branch
	byAttr   map[attr.Name]*branch
}

// A branch holds a node's edges that test one attribute. Which table it uses depends on the kind.
type branch struct {
	serial   int
	attr     attr.Name
	binding  bool             // a set that is not optional tests it
	edges    map[string]*node // by their patterns
	texts    texts[[]*node]
	paths    paths
	networks networks

	expressions []searched
}

// wide is the number of attributes tested at one node past which it is quicker to go through those
// that the request has.
const wide = 12

// Add files a set of conditions under id. Several sets may share an id; an empty one always holds.
func (x *Index) Add(id int, conditions []Condition) { x.add(id, conditions, true) }

// AddOptional is Add for a set that does not matter enough to fail a search: if an attribute that only
// such sets test cannot be worked out, it counts as missing.
func (x *Index) AddOptional(id int, conditions []Condition) { x.add(id, conditions, false) }

func (x *Index) add(id int, conditions []Condition, binding bool) {
	n := &x.root
	for _, c := range slices.SortedFunc(slices.Values(conditions), byAttr) {
		x.added++
		b := n.branch(c.Attr, x.added)
		n, b.binding = b.edge(c, x.added), b.binding || binding
	}
	n.ids = include(n.ids, id)
}

// byAttr puts custom attributes last, since a source may have to work them out.
func byAttr(a, b Condition) int {
	rank := func(kind attr.Kind) attr.Kind {
		if kind == attr.Custom {
			return attr.Cookie + 1
		}
		return kind
	}
	return cmp.Or(cmp.Compare(rank(a.Attr.Kind), rank(b.Attr.Kind)), cmp.Compare(a.Attr.Field, b.Attr.Field))
}

func (n *node) branch(name attr.Name, serial int) *branch {
	b := entry(&n.byAttr, name)
	if b.edges == nil {
		b.serial, b.attr, b.edges = serial, name, map[string]*node{}
		n.branches = append(n.branches, b)
	}
	return b
}

func (b *branch) edge(c Condition, serial int) *node {
	patterns := slices.Compact(slices.Sorted(slices.Values(c.Patterns)))
	label := fmt.Sprintf("%q %q", patterns, c.Expressions)
	if child := b.edges[label]; child != nil {
		return child
	}
	child := entry(&b.edges, label)
	child.serial = serial
	for _, e := range c.Expressions {
		b.expressions = append(b.expressions, searched{e, child})
	}
	for _, pattern := range patterns {
		var children *[]*node
		switch b.attr.Kind {
		case attr.Path:
			children = b.paths.entry(pattern)
		case attr.IP:
			children = b.networks.entry(pattern)
		default:
			children = b.texts.entry(pattern)
		}
		*children = append(*children, child)
	}
	return child
}

// entry returns the value that a map holds for key, making both as needed.
func entry[K comparable, V any](m *map[K]*V, key K) *V {
	if *m == nil {
		*m = map[K]*V{}
	}
	if (*m)[key] == nil {
		(*m)[key] = new(V)
	}
	return (*m)[key]
}

// Search is the working memory of Find. The zero value is ready, and reuse saves allocation.
type Search struct {
	reached []*node
	ids     []int
}

// Find returns, in ascending order, the ids of the sets that hold for a request whose path is read
// as path. The result must not be changed, and is valid until s is used again.
func (x *Index) Find(s *Search, v *attr.Values, path string) []int {
	if x.root.branches == nil {
		return x.root.ids
	}
	return s.walk(&x.root, v, path)
}

func (s *Search) walk(root *node, v *attr.Values, path string) []int {
	s.ids, s.reached = s.ids[:0], append(s.reached[:0], root)
	for i := 0; i < len(s.reached); i++ { //nolint:intrange // the list grows as it is walked
		n := s.reached[i]
		for _, id := range n.ids {
			s.ids = include(s.ids, id)
		}
		if n.branches != nil {
			s.leave(n, v, path)
		}
	}
	return s.ids
}

// leave follows every edge of n whose condition holds.
func (s *Search) leave(n *node, v *attr.Values, path string) {
	branches := n.branches
	if len(branches) > wide {
		branches = make([]*branch, 0, wide)
		for name := range v.Names() {
			if b := n.byAttr[name]; b != nil {
				branches = append(branches, b)
			}
		}
		slices.SortFunc(branches, func(a, b *branch) int { return a.serial - b.serial })
		branches = slices.Compact(branches)
	}
	start := len(s.reached)
	for _, b := range branches {
		switch b.attr.Kind {
		case attr.Path:
			if path == "/" {
				b.paths.find(s, "")
			} else if path != "" {
				b.paths.find(s, path)
			}
			b.search(s, path)
		case attr.IP:
			b.networks.find(s, v.Addr)
		default:
			earlier := v.Err()
			text := v.Get(b.attr)
			if !b.binding {
				v.Forgive(earlier)
			}
			b.texts.find(text, s.reach)
			b.search(s, text)
		}
	}
	if next := s.reached[start:]; len(next) > 1 { // several patterns may lead to one node
		slices.SortFunc(next, func(a, b *node) int { return a.serial - b.serial })
		s.reached = s.reached[:start+len(slices.Compact(next))]
	}
}

// reach queues nodes for a visit.
func (s *Search) reach(nodes *[]*node) {
	for _, n := range *nodes { //nolint:staticcheck // there is seldom more than one, which is too few for a copy to pay
		s.reached = append(s.reached, n)
	}
}
