package policy

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/limit/engine"
)

// Limits on one decision. Past them it fails with [ErrTooLarge].
const (
	MaxAttributes = 64       // Attrs in a request, and likewise Costs
	MaxKeyBytes   = 16 << 10 // a rule's key, with all its parts
	MaxLimits     = 99       // rules that apply; one place in a store's call is kept for settling
	MaxValues     = 4        // keys that repeated attributes give one request under one rule
)

// Errors for a request that cannot be decided. Nothing is charged.
var (
	// ErrBadRequest matches each of the errors below, and an ip attribute that is no address.
	ErrBadRequest = errors.New("bad request")
	// ErrTooLarge is for a request past [MaxAttributes], [MaxKeyBytes], [MaxLimits] or [MaxValues].
	ErrTooLarge = errors.New("too large")
	// ErrInvalidCost is for a cost below 0 or above 10^12.
	ErrInvalidCost = engine.ErrInvalidCost
	// ErrUnknownCost is for a named cost that no rule charges, sent in place of one that a rule does.
	ErrUnknownCost = errors.New("unknown cost")
	// ErrNeverFits is for a cost above what a rule ever lets through at once.
	ErrNeverFits = engine.ErrNeverFits
)

// ErrSkipped is for a request that [Request.SkipQueues] has left undecided. Nothing is charged.
var ErrSkipped = errors.New("the request meets a rule with a queue")

func badRequest(err error) error { return fmt.Errorf("%w: %w", ErrBadRequest, err) }

// Request is what rules are matched against. Every field may be left empty. A policy keeps
// nothing of a Request once the call has returned.
type Request struct {
	// Addr is the client's address.
	Addr netip.Addr
	// Method, Host and Path are as the client sent them. Path is still percent-encoded, and may
	// carry the query.
	Method, Host, Path, RawQuery string
	// Header has canonical keys, as in net/http. It is read only where a rule asks.
	Header http.Header
	// Body is read only where a rule asks for body.FIELD. It comes from [BodyOf].
	Body Body
	// Attrs are the caller's own attributes, such as user, tenant and plan. They may also give
	// ip, method, host, path, header.NAME, query.NAME and cookie.NAME, in place of the fields.
	// A name that is given several values is counted under each, as a repeated header is.
	Attrs []Attr

	// Cost weighs on the rules that have no cost of their own. 0 means 1, unless Free is set.
	Cost int64
	// Free makes Cost nothing. A rule's own cost and named costs are still charged.
	Free bool
	// Costs are each charged only by the rules that name them.
	Costs []Cost
	// CostsOnly leaves out the rules that name none of Costs, for a report of usage that is no request.
	CostsOnly bool
	// Only, if set, leaves out the rules for which it returns false.
	Only func(*Rule) bool
	Mode Mode
	// Estimated says that the costs are guesses, which [Decision.Done] will be told to correct.
	Estimated bool
	// SkipQueues leaves a request that meets a rule with a queue undecided, with [ErrSkipped].
	SkipQueues bool
	// Refit, if set, is called each time that rate limits refuse a request that is Estimated. If it returns
	// costs, the limits are asked again at those, so in the end it must return none. It may then correct each
	// refusal's RetryAfter, or set its NeverFits. An error ends the decision. With Refit, a cost that can
	// never fit is a refusal and not [ErrNeverFits].
	Refit func(limits []Status) ([]Cost, error)
	// Picks, unless nil, are the rules that the request meets, in place of the file's. The file's
	// allow and deny lists still apply.
	Picks []Pick
	// Preflight marks a browser's CORS preflight, which costs nothing unless a rule names the method
	// OPTIONS. Any client can dress a request as one, so the caller must bound how often it sets this.
	Preflight bool
	// OutlastsContext says that the context's deadline bounds only the wait for a slot, not the work too.
	OutlastsContext bool
}

// Attr is an attribute's Name and Value. An empty value counts as missing.
type Attr = attr.Pair

// Cost is an amount of something that a rule can name, such as tokens or bytes.
type Cost struct {
	Name   string
	Amount int64
}

// Mode says what a decision does with a request's costs.
type Mode uint8

const (
	// Charge takes the costs if the request is allowed.
	Charge Mode = iota
	// Peek reports what Charge would decide about rate limits and bans, and changes nothing.
	Peek
	// Record takes the costs even if the request is refused, for work that is already done.
	Record
	// Refund gives the costs back, and is always allowed.
	Refund
)

// FromHTTP returns the attributes of r. The address is the socket's peer or, if that is a trusted
// proxy, the client that it names. If the rules read bodies, it calls [BodyOf].
func (p *Policy) FromHTTP(r *http.Request) Request {
	return Request{
		Addr:     p.ClientAddr(attr.ParseAddr(r.RemoteAddr), r.Header),
		Method:   r.Method,
		Host:     r.Host,
		Path:     r.URL.EscapedPath(),
		RawQuery: r.URL.RawQuery,
		Header:   r.Header,
		Body:     p.current.Load().bodyFor(r),
	}
}

// ClientAddr returns the client behind peer: peer itself unless it is a trusted proxy, and then
// the last address in the forwarding header that is not one. A peer that seems to be a load
// balancer, but is not trusted, is logged.
func (p *Policy) ClientAddr(peer netip.Addr, h http.Header) netip.Addr {
	return p.balancers.Client(&p.current.Load().Proxies, peer, h)
}

// TrustedProxies returns the networks that are trusted. They must not be changed.
func (p *Policy) TrustedProxies() []netip.Prefix { return p.current.Load().Proxies.Trusted }

// Trusts reports whether addr is a trusted proxy.
func (p *Policy) Trusts(addr netip.Addr) bool { return p.current.Load().Proxies.Trusts(addr) }

func checkCosts(plain int64, named []Cost) error {
	if err := engine.CheckAmount(plain); err != nil {
		return badRequest(err)
	}
	for _, c := range named {
		if err := engine.CheckAmount(c.Amount); err != nil {
			return badRequest(err)
		}
	}
	return nil
}

// costNames returns those of the costs that the caller gave, with "" for the plain one.
func (r *Request) costNames() (names []string) {
	if r.Cost > 0 || r.Free || len(r.Costs) == 0 {
		names = append(names, "")
	}
	for _, c := range r.Costs {
		names = append(names, c.Name)
	}
	return names
}

func findCost(costs []Cost, name string) (amount int64, found bool) {
	for _, c := range costs {
		if c.Name == name {
			return c.Amount, true
		}
	}
	return 0, false
}
