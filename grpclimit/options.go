package grpclimit

import (
	"context"
	"net/netip"

	"github.com/tidegate/tidegate/policy"
)

type options struct {
	cost       func(context.Context, Call) int64
	key        func(context.Context, Call) string
	proxies    []netip.Prefix
	attributes func(context.Context, Call) []policy.Attr
	namedCosts func(context.Context, Call) []policy.Cost
}

// LimiterOption configures [New].
type LimiterOption interface{ forLimiter(*options) }

// PolicyOption configures [FromPolicy].
type PolicyOption interface{ forPolicy(*options) }

// Option configures either.
type Option interface {
	LimiterOption
	PolicyOption
}

type option func(*options)

func (set option) forLimiter(o *options) { set(o) }
func (set option) forPolicy(o *options)  { set(o) }

// WithCost weighs each call, which otherwise costs 1. A cost that is negative or can never fit is
// answered with INVALID_ARGUMENT.
func WithCost(cost func(context.Context, Call) int64) Option {
	return option(func(o *options) { o.cost = cost })
}

// WithKey counts calls by key instead of by client address. A call whose key is empty is still
// counted, under its address.
func WithKey(key func(context.Context, Call) string) LimiterOption {
	return option(func(o *options) { o.key = key })
}

// WithTrustedProxies believes the x-forwarded-for metadata of peers in these networks.
func WithTrustedProxies(networks ...netip.Prefix) LimiterOption {
	return option(func(o *options) { o.proxies = append(o.proxies, networks...) })
}

// WithAttributes supplies attributes such as user, tenant or plan, which an earlier interceptor
// has authenticated.
func WithAttributes(attributes func(context.Context, Call) []policy.Attr) PolicyOption {
	return option(func(o *options) { o.attributes = attributes })
}

// WithNamedCosts supplies the costs that rules name, such as bytes or tokens.
func WithNamedCosts(costs func(context.Context, Call) []policy.Cost) PolicyOption {
	return option(func(o *options) { o.namedCosts = costs })
}

// supplied returns what an option says of a call, or fallback if the option was not given.
func supplied[T any](ctx context.Context, call Call, supply func(context.Context, Call) T, fallback T) T {
	if supply == nil {
		return fallback
	}
	return supply(ctx, call)
}
