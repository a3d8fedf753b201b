package policy

import (
	"context"
	"fmt"

	"github.com/tidegate/tidegate/internal/decide/attr"
)

// WithAttribute has resolve supply an attribute that a request does not bring itself, such as the
// tenant behind a session. It is called only when a rule reads the attribute, on the deciding
// goroutine, and must not keep the request. An empty value counts as missing.
//
// An error fails the decision, and nothing is charged. Wrap [ErrBadRequest] if the client is at fault.
func WithAttribute(name string, resolve func(context.Context, *Request) (string, error)) Option {
	return func(o *options) {
		if o.sources == nil {
			o.sources = map[string]attr.Source{}
		}
		o.sources[name] = func(v *attr.Values) (string, error) {
			c := v.Caller.(*caller)
			value, err := resolve(c.ctx, &c.request)
			if err != nil {
				err = fmt.Errorf("attribute %s: %w", name, err)
			}
			return value, err
		}
	}
}

// caller is what attribute sources know of a request beyond its attributes.
type caller struct {
	ctx     context.Context
	request Request // a copy, so that the original can stay on its caller's stack
}

// read checks a request and points the decision's values at its attributes.
func (d *Decision) read(ctx context.Context, r *Request) error {
	if len(r.Attrs) > MaxAttributes || len(r.Costs) > MaxAttributes {
		return badRequest(fmt.Errorf("%w: more than %d attributes or costs", ErrTooLarge, MaxAttributes))
	}
	if r.Cost != 0 || r.Costs != nil {
		if err := checkCosts(r.Cost, r.Costs); err != nil {
			return err
		}
	}
	v := &d.values
	v.Addr, v.Method, v.Host, v.Path, v.RawQuery = r.Addr, r.Method, r.Host, r.Path, r.RawQuery
	v.Header, v.Pairs = r.Header, r.Attrs
	if v.Sources = d.set.sources; v.Sources != nil {
		d.caller = caller{ctx, *r}
		v.Caller = &d.caller
	}
	if err := v.Prepare(); err != nil {
		return badRequest(err)
	}
	return nil
}
