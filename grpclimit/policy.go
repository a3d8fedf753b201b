package grpclimit

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tidegate/tidegate/policy"
)

// FromPolicy returns interceptors that enforce p. To the rules, a call is a POST whose path is its
// method and whose headers are its metadata. Fallbacks are for HTTP: here such a rule just refuses.
//
// It fails, as does any later reload, if a rule names a cost and there is no [WithNamedCosts].
func FromPolicy(p *policy.Policy, opts ...PolicyOption) (*Interceptors, error) {
	var o options
	for _, opt := range opts {
		opt.forPolicy(&o)
	}
	if err := p.Require(func(rule *policy.Rule) error {
		if rule.CostName != "" && o.namedCosts == nil {
			return fmt.Errorf("nothing supplies the cost %q; see grpclimit.WithNamedCosts", rule.CostName)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return &Interceptors{func(ctx context.Context, call Call, d *policy.Decision) error {
		h, cost := header(ctx), supplied(ctx, call, o.cost, 1)
		return p.Decide(ctx, &policy.Request{
			Addr: p.ClientAddr(peerAddr(ctx), h), Method: http.MethodPost, Host: h.Get(":authority"), Path: call.Method, Header: h,
			Attrs: supplied(ctx, call, o.attributes, nil),
			Cost:  cost, Free: cost == 0,
			Costs: supplied(ctx, call, o.namedCosts, nil),
		}, d)
	}}, nil
}
