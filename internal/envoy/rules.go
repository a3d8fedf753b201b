package envoy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/tidegate/tidegate/policy"
)

// Entries that mean more than an attribute of their name.
const (
	addressEntry = "remote_address" // as Envoy names the client's address
	costEntry    = "cost"           // its value names the descriptor's own cost
)

// maxAttributes leaves room for the domain and the address.
const maxAttributes = policy.MaxAttributes - 2

// decide answers a call by Tidegate's rules. Each descriptor is one view of the same request.
func (s *Service) decide(ctx context.Context, c *call) (*rls.RateLimitResponse, error) {
	if err := c.makeViews(); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(c.views, func(view policy.Request) bool { return view.Mode == policy.Charge }) {
		ctx = context.WithoutCancel(ctx) // nothing here can queue, and a report of usage must outlast Envoy's patience
	}
	response, d := newResponse(len(c.descriptors)), &c.decision
	switch err := s.options.Policy.DecideAll(ctx, c.views, d); {
	case errors.Is(err, policy.ErrBadRequest):
		// Envoy's client can cause these, with a huge header for one, and an error would let it through.
		response.RawBody = []byte(err.Error() + "\n")
		return refuseAll(response), nil
	case err != nil:
		return nil, err
	case d.Outcome == policy.Denied:
		return refuseAll(response), nil
	case !d.Allowed():
		response.OverallCode = rls.RateLimitResponse_OVER_LIMIT
	}
	d.Done(policy.Result{Ignore: true}) // the protocol never says how the response ended
	for i, status := range response.Statuses {
		if tightest := tightestOf(d, i); tightest != nil {
			reportRule(status, tightest)
		}
	}
	response.ResponseHeadersToAdd = s.headers(d)
	return response, nil
}

func (c *call) makeViews() error {
	c.views, c.attrs = c.views[:0], c.attrs[:0]
	address := c.address()
	for i := range c.descriptors {
		d := &c.descriptors[i]
		switch {
		case len(d.entries) > maxAttributes:
			return fmt.Errorf("descriptor %d has over %d entries", i, maxAttributes)
		case d.override.set:
			return fmt.Errorf("descriptor %d brings its own limit, which needs a domain in --envoy-config", i)
		}
		view, first := policy.Request{Cost: c.cost(d), Mode: d.mode()}, len(c.attrs)
		c.attrs = append(c.attrs, policy.Attr{Name: "domain", Value: c.domain})
		// A charge of its own goes only where its entries point.
		if !d.ownHits && address != "" {
			c.attrs = append(c.attrs, policy.Attr{Name: "ip", Value: address})
		}
		for _, e := range d.entries {
			if e.Key == costEntry {
				view.Costs, view.CostsOnly = []policy.Cost{{Name: e.Value, Amount: max(view.Cost, 1)}}, true
			}
			if c.attrs = append(c.attrs, policy.Attr{Name: e.Key, Value: e.Value}); e.Key == addressEntry {
				c.attrs[len(c.attrs)-1].Name = "ip"
			}
		}
		view.Attrs = c.attrs[first:]
		c.views = append(c.views, view)
	}
	return nil
}

// address returns the client's address, whichever descriptor has it. A rule whose key is missing
// counts by it, and would otherwise put all clients under one key.
func (r *request) address() string {
	for _, e := range r.entries {
		if e.Key == addressEntry || e.Key == "ip" {
			return e.Value
		}
	}
	return ""
}

func (d *descriptor) mode() policy.Mode {
	switch {
	case d.ownHits && d.hits == 0:
		return policy.Peek
	case d.refund:
		return policy.Refund
	case d.ownHits:
		return policy.Record // it may report what a response has already used
	}
	return policy.Charge
}

func refuseAll(response *rls.RateLimitResponse) *rls.RateLimitResponse {
	response.OverallCode = rls.RateLimitResponse_OVER_LIMIT
	for _, status := range response.Statuses {
		status.Code = rls.RateLimitResponse_OVER_LIMIT
	}
	return response
}

// tightestOf returns the status that speaks for one descriptor, or nil.
func tightestOf(d *policy.Decision, descriptor int) *policy.Status {
	// A decision lists its statuses request by request.
	first := slices.IndexFunc(d.Limits, func(s policy.Status) bool { return s.Request == descriptor })
	if first < 0 {
		return nil
	}
	end := first
	for end < len(d.Limits) && d.Limits[end].Request == descriptor {
		end++
	}
	return (&policy.Decision{Limits: d.Limits[first:end]}).Tightest()
}

func reportRule(status *descriptorStatus, s *policy.Status) {
	var limit *rls.RateLimitResponse_RateLimit
	if s.Window > 0 {
		limit = reportedLimit(s.Rule.Name, s.Limit, s.Window)
	}
	if s.Refused() {
		report(status, true, limit, 0, s.RetryAfter) // Envoy makes its Retry-After of this
	} else {
		report(status, false, limit, s.Remaining, s.ResetAfter)
	}
}

// headers returns what every other front end would tell the client.
func (s *Service) headers(d *policy.Decision) []*core.HeaderValue {
	dropRepeats(d)
	header := http.Header{}
	s.options.Headers.Set(header, d)
	values, list := make([]core.HeaderValue, len(header)), make([]*core.HeaderValue, 0, len(header))
	for name, lines := range header {
		value := &values[len(list)]
		value.Key, value.Value, list = name, lines[0], append(list, value)
	}
	return list
}

// dropRepeats leaves one status for each rule, however many descriptors met it.
func dropRepeats(d *policy.Decision) {
	tightest, kept := d.Tightest(), d.Limits[:0]
	for i := range d.Limits {
		s := &d.Limits[i]
		if earlier := slices.IndexFunc(kept, func(k policy.Status) bool { return k.Rule == s.Rule }); earlier < 0 {
			kept = append(kept, *s)
		} else if s == tightest {
			kept[earlier] = *s
		}
	}
	d.Limits = kept
}
