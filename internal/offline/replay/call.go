package replay

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/limit/engine"
	"github.com/tidegate/tidegate/policy"
)

// call is a request on its way through one trial. Its memory is reused once the request has ended.
type call struct {
	request
	address  string // the client's, as a key spells it
	asked    policy.Request
	decision policy.Decision
}

func (t *trial) newCall() *call {
	if n := len(t.spare) - 1; n >= 0 {
		c := t.spare[n]
		t.spare = t.spare[:n]
		return c
	}
	c := &call{request: request{others: make([]string, len(t.wanted.others))}, asked: policy.Request{Header: http.Header{}}}
	for i, other := range t.wanted.others {
		if name := attr.ParseName(other); name.Kind == attr.Header {
			c.asked.Header[name.Field] = c.others[i : i+1]
		}
	}
	return c
}

// translate gives a call a request, which may be its own, and the policy's view of it.
func (t *trial) translate(c *call, r *request) {
	if r != &c.request {
		others := append(c.others[:0], r.others...)
		c.request = *r
		c.others = others
	}
	req := &c.asked
	req.Addr, req.Method, req.Host, req.Path = r.addr, r.method, r.host, r.target
	req.Attrs, req.Costs = req.Attrs[:0], req.Costs[:0]
	for i, value := range r.others {
		if value != "" {
			req.Attrs = append(req.Attrs, policy.Attr{Name: t.wanted.others[i], Value: value})
		}
	}
	for _, i := range t.costs {
		if amount, err := strconv.ParseInt(r.others[i], 10, 64); err == nil && engine.CheckAmount(amount) == nil {
			req.Costs = append(req.Costs, policy.Cost{Name: t.wanted.others[i], Amount: amount})
		}
	}
	// The header is there even if the line had none, and the policy would take its peer for a balancer.
	if proxies := &t.spec.Proxies; len(proxies.Trusted) > 0 && req.Header.Get(proxies.Header) != "" {
		req.Addr = t.policy.ClientAddr(req.Addr, req.Header)
	}
	if c.address = r.client; r.named || r.client == "" || req.Addr != r.addr || t.spec.IPv6Prefix != t.wanted.ipv6Prefix {
		c.address = string(attr.AppendAddrKey(make([]byte, 0, 64), req.Addr, t.spec.IPv6Prefix))
	}
}

// end lets go of a call. An allowed one keeps its slots for as long as the log says that it took.
func (t *trial) end(c *call) {
	if !c.decision.NeedsDone() {
		t.spare = append(t.spare, c)
		return
	}
	var result policy.Result
	if i := slices.Index(t.wanted.others, "status"); i >= 0 {
		result.Status, _ = strconv.Atoi(c.others[i]) // 0 stands for unknown
	}
	t.world.Call(c.duration, func() {
		c.decision.Done(result)
		t.spare = append(t.spare, c)
	})
}
