package replay

import (
	"hash/fnv"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/attr"
	"github.com/tidegate/tidegate/internal/engine"
	"github.com/tidegate/tidegate/internal/rules"
	"github.com/tidegate/tidegate/policy"
)

// attributes is what the rules read of a request. Nothing else is kept of a log's lines.
type attributes struct {
	method, host, path, query bool
	others                    []string
}

func (a *attributes) add(f *rules.File) {
	names := slices.Concat(namesIn(f.Allow), namesIn(f.Deny))
	for _, members := range f.Plans {
		names = append(names, namesIn(members.Match)...)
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
	for _, name := range names {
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
	names := slices.Concat(r.Key, namesIn(r.Match), namesIn(r.Except))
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

// request is a line of a log, cut down to the wanted attributes.
type request struct {
	time                       int64
	duration                   time.Duration
	peer, method, host, target string
	others                     []string

	addr netip.Addr
	// plain is set if peer is addr as a key spells it, and named if it is a host's name, for which addr stands in.
	plain, named bool
}

// resolve sets addr. Names get addresses of their own, so that they count as separate clients.
func (r *request) resolve() {
	r.addr, r.named = attr.ParseAddr(r.peer), false
	r.plain = r.addr.Is4() && r.peer[0] != '[' && !strings.Contains(r.peer, ":")
	if !r.addr.IsValid() && r.peer != "" {
		hash := fnv.New64a()
		hash.Write([]byte(r.peer))
		var unique [16]byte // in fd00::/8, which no public client has
		copy(unique[1:], hash.Sum(nil)[1:])
		unique[0] = 0xfd
		r.addr, r.named = netip.AddrFrom16(unique), true
	}
}

// tidyPath spares the policy the respelling of a path, where it would read the result the same.
func (r *request) tidyPath() {
	path, others := (&attr.Values{Path: r.target}).Paths()
	if path != r.target && others == nil {
		if again, others := (&attr.Values{Path: path}).Paths(); again == path && others == nil {
			r.target = path
		}
	}
}

// translator turns requests into the policy's, reusing its memory.
type translator struct {
	policy.Request
	names   []string
	headers []string // backs Request.Header, by position in names
	costs   []int    // the positions that rules charge by
	status  int      // its position, or -1
}

func newTranslator(wanted *attributes, f *rules.File) *translator {
	t := &translator{names: wanted.others, headers: make([]string, len(wanted.others)), status: slices.Index(wanted.others, "status")}
	t.Header = http.Header{}
	for i, other := range wanted.others {
		if name := attr.ParseName(other); name.Kind == attr.Header {
			t.Header[name.Field] = t.headers[i : i+1]
		}
		if slices.ContainsFunc(f.Rules, func(r *rules.Rule) bool { return r.CostName == other }) {
			t.costs = append(t.costs, i)
		}
	}
	return t
}

func (t *translator) translate(r *request) *policy.Request {
	t.Addr, t.Method, t.Host, t.Path = r.addr, r.method, r.host, r.target
	t.Attrs, t.Costs = t.Attrs[:0], t.Costs[:0]
	for i, value := range r.others {
		if t.headers[i] = value; value != "" {
			t.Attrs = append(t.Attrs, policy.Attr{Name: t.names[i], Value: value})
		}
	}
	for _, i := range t.costs {
		if amount, err := strconv.ParseInt(r.others[i], 10, 64); err == nil && engine.CheckAmount(amount) == nil {
			t.Costs = append(t.Costs, policy.Cost{Name: t.names[i], Amount: amount})
		}
	}
	return &t.Request
}

// result returns how the request ended.
func (t *translator) result(r *request) (result policy.Result) {
	if t.status >= 0 {
		result.Status, _ = strconv.Atoi(r.others[t.status]) // 0 stands for unknown
	}
	return result
}
