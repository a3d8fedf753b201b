// Package llm meters calls to model APIs, and to any other API whose answers say what they cost.
//
// It keeps no budget itself. Before a decision it supplies the model and the most that the call can
// cost, which the policy holds. As the answer passes it picks out the usage, at which the policy settles.
package llm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidegate/tidegate/internal/decide/body"
	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/policy"
)

// Call is one request under a rules file that meters. Its methods are called in this order:
// Prepare, then after the decision either Refuse, or Forward and Costs, and last Close.
type Call struct {
	rules    *rules.Metering
	provider *provider // nil if the file has no llm section
	dialect  *dialect  // nil unless the request is a call to a model

	// These are for counting the prompt.
	counts  *Counts // nil if there is no upstream to ask
	request *http.Request
	route   route
	policy  *policy.Policy
	asked   policy.Request // with the model, and no costs of ours

	sent  *body.Body
	claim claim
	data  []byte // the body, until it is forwarded
	body  object
	bound
	price     rules.Price
	statesCap bool
	sentCap   int64 // the output cap that is held for
	recounted bool  // the input is as low as it will get
	uncounted error // why a prompt that needed a count has none

	meter meter
}

// NewCall returns a call that has not been prepared. While it is decided, counts may be asked about its prompt, unless it is nil.
func NewCall(m *rules.Metering, buffers *Buffers, counts *Counts) *Call {
	return &Call{rules: m, counts: counts, claim: claim{buffers: buffers}}
}

// Close stops counting the call's body among the [Buffers].
func (c *Call) Close() { c.claim.release() }

// Prepare reads r, and returns req with its model and the costs to hold. It uses d as scratch.
// An error is for [Call.Fail].
func (c *Call) Prepare(p *policy.Policy, r *http.Request, req policy.Request, d *policy.Decision) (policy.Request, error) {
	if c.rules.LLM != nil {
		if err := c.prepareModelCall(p, r, &req, d); err != nil {
			return req, err
		}
	}
	req.Costs, req.Estimated = append(c.holds(), req.Costs...), true
	return req, nil
}

func (c *Call) prepareModelCall(p *policy.Policy, r *http.Request, req *policy.Request, d *policy.Decision) error {
	config, to := c.rules.LLM, routeOf(r)
	c.provider, c.dialect = to.provider(r.Header), to.dialect
	req.Attrs = append(make([]policy.Attr, 0, len(req.Attrs)+2), req.Attrs...)
	if key := callerKey(r); key != "" { // the header itself comes first, if there is one
		req.Attrs = append(req.Attrs, policy.Attr{Name: keyAttribute, Value: key})
	}
	// A stranger is turned away before its body takes any memory.
	if config.Key != nil && p.Match(req, d) == nil && lacksIdentity(d) {
		return errUnknownCaller
	}
	// underBudget returns a fault if the request meets a rule with one of some costs.
	underBudget := func(fault error, costs ...string) error {
		if err := p.Match(req, d); err != nil {
			return err
		}
		if !lacksIdentity(d) && slices.ContainsFunc(d.Limits, func(s policy.Status) bool { return !s.Shadow && slices.Contains(costs, s.Rule.CostName) }) {
			return fault
		}
		return nil
	}

	if c.dialect == nil {
		if c.isFree(r.Method, to) {
			return nil
		}
		err := invalid("%.16s %.128q cannot be metered; to let it pass uncounted, list its path under llm.allow", r.Method, r.URL.Path)
		if config.Key != nil || config.ChoosesByModel {
			return err
		}
		if err = underBudget(err, rules.ModelCosts...); err == nil && to.path != "" {
			c.provider = nil // it is some other part of the application
		}
		return err
	}

	if err := c.read(r, to); err != nil {
		if config.Key != nil || config.ReadsModel || errors.Is(err, errBuffersFull) {
			return err
		}
		c.dialect = nil // if no budget applies, its path only looks like a model's
		return underBudget(err, rules.ModelCosts...)
	}
	req.Attrs = append(req.Attrs, policy.Attr{Name: rules.Model, Value: c.model})
	c.request, c.route, c.policy, c.asked = r, to, p, *req
	req.Refit = c.refit
	if i := slices.IndexFunc(c.unbounded, func(name string) bool { return !listed(config.Allow, name) }); i >= 0 {
		err := invalid("the cost of a call with %.64q cannot be bounded; to accept that, list it under llm.allow", c.unbounded[i])
		if err = underBudget(err, rules.ModelCosts...); err != nil {
			return err
		}
	}
	if c.rules.Charges[rules.MoneyCost] && !c.findPrice() {
		return underBudget(invalid("the model %.64q has no price for this call; give it one under llm.prices", c.model), rules.MoneyCost)
	}
	return nil
}

// isFree reports whether a request that is no call to a model may pass uncounted. Reading costs
// nothing, but with the provider's key it could show one team the files and answers of another.
func (c *Call) isFree(method string, to route) bool {
	reads := method == http.MethodGet || method == http.MethodHead
	return to.path != "" && (method == http.MethodOptions || reads && c.rules.LLM.Key == nil ||
		freeRoutes.MatchString(method+" "+to.path) || c.rules.LLM.AllowsPath(to.path))
}

// read takes in the body, and bounds the call.
func (c *Call) read(r *http.Request, to route) (err error) {
	config := c.rules.LLM
	if err = c.readBody(r); err != nil {
		return err
	}
	if c.body, err = parseBody(c.data); err == nil {
		c.bound, err = c.dialect.bound(c.body, len(c.data))
	}
	if err != nil {
		return &fault{http.StatusBadRequest, fmt.Sprint(err)}
	}
	if c.model = cmp.Or(to.model(), c.model); c.model == "" || len(c.model) > maxModelBytes {
		return invalid("the call must name its model, in at most %d bytes", maxModelBytes)
	}
	c.input += c.media * config.MediaTokens
	c.statesCap, c.outputCap = c.outputCap > 0, cmp.Or(c.outputCap, config.DefaultOutput)
	c.sentCap = c.outputCap
	return nil
}

// findPrice reports whether the model has a price for all that the call may use.
func (c *Call) findPrice() bool {
	p, found := c.rules.LLM.Price(c.model)
	if !found || p.Output == rules.Unstated && c.dialect.caps != nil {
		return false
	}
	or := func(stated, usual int64) int64 {
		if stated == rules.Unstated {
			return usual
		}
		return stated
	}
	write, writeHour := p.Input, p.Input
	if c.provider == anthropic {
		write, writeHour = (p.Input*5+3)/4, p.Input*2
	}
	c.price = rules.Price{
		Input: p.Input, Output: or(p.Output, 0), CachedInput: or(p.CachedInput, p.Input),
		CacheWrite: or(p.CacheWrite, write), CacheWriteHour: or(p.CacheWriteHour, writeHour),
	}
	return true
}

// holds returns the most that the call can cost.
func (c *Call) holds() []policy.Cost {
	var costs []policy.Cost
	if c.dialect != nil {
		costs = c.costsOf(c.most(c.input, c.sentCap))
	}
	for _, custom := range c.rules.Costs {
		costs = append(costs, policy.Cost{Name: custom.Name, Amount: custom.Hold})
	}
	return costs
}

func (c *Call) costsOf(u usage) []policy.Cost {
	costs := make([]policy.Cost, 0, len(rules.ModelCosts))
	for _, name := range rules.ModelCosts {
		if c.rules.Charges[name] {
			costs = append(costs, policy.Cost{Name: name, Amount: u.cost(name, &c.price)})
		}
	}
	return costs
}

// Costs returns what a forwarded call has really cost. whole says that its answer was not cut off.
func (c *Call) Costs(whole bool) (costs []policy.Cost) {
	m := &c.meter
	switch {
	case c.dialect == nil:
	case m.didNotRun():
		costs = c.costsOf(usage{})
	case m.seen.has(input) || m.seen.has(output) || m.seen.has(thoughts): // otherwise each hold stands
		if whole {
			m.endStream()
		}
		costs = c.costsOf(m.usage(c.most(c.input, c.sentCap)))
	}
	return append(costs, m.custom...)
}
