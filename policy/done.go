package policy

import (
	"context"
	"net/http"
	"time"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/engine"
	"github.com/tidegate/tidegate/overload"
)

// Result is how an allowed request ended. The zero Result is a success with no status.
type Result struct {
	// Status is the response's HTTP status, or 0. From 500 up it is a failure of the service,
	// except for 501 and 505, which any client can ask for with an odd method or version.
	Status int
	// Failed marks a failure of the service that has no such status: a panic or a timeout.
	Failed bool
	// Ignore says that the request tells nothing about the service, as when its caller hung up.
	Ignore bool
	// Costs are the real costs of a request whose own were [Request.Estimated]. The one named ""
	// stands for its plain cost, and a cost that is left out stays as estimated.
	Costs []Cost
}

// Ending is a request's end, as an observer is told of it.
type Ending struct {
	Result
	// Limits has a status for each rule that charged the request, with the real cost as its Cost.
	Limits []*Status
}

func (r Result) outcome() overload.Outcome {
	switch {
	case r.Ignore, r.Status == http.StatusNotImplemented, r.Status == http.StatusHTTPVersionNotSupported:
		return overload.Ignored
	case r.Failed || r.Status >= http.StatusInternalServerError:
		return overload.Failed
	}
	return overload.Success
}

// held is what an allowed request holds until it is done.
type held struct {
	pending    bool
	slots      []overload.Slot
	fleetSlots []*overload.FleetSlot
	calls      []*overload.Call
	rates      []*overload.AdaptiveRate
	started    time.Time // set if there are rates
}

// NeedsDone reports whether [Decision.Done] has anything to do. If not, a front end can spare
// itself the watching of the response.
func (d *Decision) NeedsDone() bool { return d.pending }

// Stream says that the response has turned out to be long-lived, such as a WebSocket or
// server-sent events. It keeps its slots until Done, but its duration is not held against the service.
func (d *Decision) Stream() {
	for _, slot := range d.slots {
		slot.Stream()
	}
	for _, call := range d.calls {
		call.Stream()
	}
	d.rates = d.rates[:0]
}

// Done ends an allowed request: it frees its slots, tells breakers and adaptive limits how it
// went, refunds the rules that list its status under refund_on, and corrects its estimates. It does
// nothing after a refusal, or the second time.
func (d *Decision) Done(result Result) {
	if d.pending {
		d.release(result.outcome())
		if !d.ticketed {
			d.settle(result)
		}
	}
}

func (d *Decision) release(outcome overload.Outcome) {
	d.pending = false
	for _, slot := range d.slots {
		slot.Release(outcome)
	}
	for _, call := range d.calls {
		call.Done(outcome)
	}
	for _, rate := range d.rates {
		rate.Observe(d.policy.now().Sub(d.started), outcome)
	}
	for _, slot := range d.fleetSlots {
		slot.Release()
	}
	d.slots, d.fleetSlots, d.calls, d.rates = d.slots[:0], d.fleetSlots[:0], d.calls[:0], d.rates[:0]
}

func (d *Decision) settle(result Result) {
	if !d.estimated {
		result.Costs = nil
	}
	var corrections *engine.Batch
	var charged []*Status // only for an observer, since it allocates
	for i := range d.Limits {
		s := &d.Limits[i]
		if !s.isCharged() {
			continue
		}
		if d.policy.onEnd != nil {
			charged = append(charged, s)
		}
		if s.Cost = result.costUnder(s.Rule, s.charge.Moved); s.Cost == s.charge.Moved && s.hold == nil {
			continue
		}
		if corrections == nil {
			corrections = engine.NewBatch()
			defer corrections.Release()
		}
		if s.Cost != s.charge.Moved {
			corrections.AddSettlement(s.charge.Ticket(), s.Cost)
		}
		if s.hold != nil {
			corrections.AddSettlement(s.hold.Ticket(), 0)
		}
	}
	if corrections != nil {
		_ = corrections.Do(context.Background()) // fails only with its context
	}
	for _, b := range d.booked {
		d.policy.correctUsage(b, result)
	}
	d.policy.observeEnd(result, charged)
}

// isCharged reports whether the status has a charge of its own that an ending can correct.
func (s *Status) isCharged() bool {
	return s.charge != nil && !s.Repeat && (s.mode == Charge || s.mode == Record)
}

// costUnder returns what a request that ended so has really cost under a rule.
func (r Result) costUnder(rule *Rule, charged int64) int64 {
	if !r.Failed && rule.spec.RefundOn.Contains(r.Status) {
		return 0
	}
	if amount, given := findCost(r.Costs, rule.CostName); given && rule.Cost == 0 && amount >= 0 {
		return min(amount, algo.MaxCount)
	}
	return charged
}

func (p *Policy) observeEnd(result Result, charged []*Status) {
	if p.onEnd != nil {
		p.onEnd(&Ending{result, charged})
	}
}
