package policy

import (
	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/lease"
)

// WithLeases has the rules with "lease: true" use s, which must lease from the store given to
// [WithStore], and which the caller closes. Without it a policy makes its own when it needs one.
func WithLeases(s tidegate.Store) Option { return func(o *options) { o.leases = s } }

// storeFor returns where a rule's counts are kept. With no shared store there is nothing to lease.
func (p *Policy) storeFor(r *Rule) (_ tidegate.Store, err error) {
	if !r.spec.Lease || p.store == nil {
		return p.store, nil
	}
	if p.leases == nil {
		if p.ownLeases, err = lease.New(p.store); err != nil {
			return nil, err
		}
		p.leases = p.ownLeases
	}
	return p.leases, nil
}
