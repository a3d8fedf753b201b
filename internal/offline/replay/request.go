package replay

import (
	"hash/fnv"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/limit/engine"
	"github.com/tidegate/tidegate/internal/offline/accesslog"
	"github.com/tidegate/tidegate/internal/offline/replay/spool"
	"github.com/tidegate/tidegate/policy"
)

// request is a line of a log, cut down to the wanted attributes.
type request struct {
	time     int64
	duration time.Duration
	// client is addr as a key spells it or, if named is set, a host's name for which addr stands in.
	client string
	addr   netip.Addr
	named  bool

	method, host, target string
	others               []string
}

// writeRequest adds all of a request but its time, for [request.read].
func writeRequest(to *spool.Records, e *accesslog.Entry, wanted *attributes) {
	to.Int(int64(e.Duration - accesslog.NoDuration))
	writeClient(to, e, wanted.ipv6Prefix)
	if wanted.method {
		to.String(e.Method)
	}
	if wanted.host {
		to.String(e.Host)
	}
	if wanted.query {
		to.String(e.Target)
	} else if wanted.path {
		path, _, _ := strings.Cut(e.Target, "?")
		to.String(path)
	}
	for _, value := range e.Others {
		to.String(value)
	}
}

func (r *request) read(from *spool.Cursor, at int64, wanted *attributes) {
	r.time, r.duration = at, time.Duration(from.Int())+accesslog.NoDuration
	r.readClient(from)
	if wanted.method {
		r.method = from.String()
	}
	if wanted.host {
		r.host = from.String()
	}
	if wanted.query || wanted.path {
		r.target = from.String()
	}
	r.others = r.others[:0]
	for range wanted.others {
		r.others = append(r.others, from.String())
	}
}

// clone returns a request that holds on to no other's memory.
func (r *request) clone() request {
	c := *r
	c.client, c.method, c.host, c.target = strings.Clone(r.client), strings.Clone(r.method), strings.Clone(r.host), strings.Clone(r.target)
	c.others = make([]string, len(r.others))
	for i, value := range r.others {
		c.others[i] = strings.Clone(value)
	}
	return c
}

func writeClient(to *spool.Records, e *accesslog.Entry, ipv6Prefix int) {
	to.Bytes(e.Addr.AsSlice())
	if e.Addr.IsValid() && (e.Client[0] == '[' || strings.IndexByte(e.Client, ':') >= 0) {
		to.Bytes(attr.AppendAddrKey(make([]byte, 0, 64), e.Addr, ipv6Prefix))
	} else {
		to.String(e.Client)
	}
}

// readClient gives names addresses of their own, so that they count as separate clients.
func (r *request) readClient(from *spool.Cursor) {
	r.addr, _ = netip.AddrFromSlice(from.Bytes())
	r.client = from.String()
	if r.named = !r.addr.IsValid() && r.client != ""; r.named {
		hash := fnv.New64a()
		hash.Write([]byte(r.client))
		var unique [16]byte // in fd00::/8, which no public client has
		copy(unique[1:], hash.Sum(nil)[1:])
		unique[0] = 0xfd
		r.addr = netip.AddrFrom16(unique)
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
