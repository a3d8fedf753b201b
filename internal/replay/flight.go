package replay

import (
	"math"
	"slices"
	"time"

	"github.com/tidegate/tidegate/policy"
)

// flight is an allowed request whose end some rule has to hear of.
type flight struct {
	ends, order int64
	decision    *policy.Decision
	result      policy.Result
}

func (a flight) before(b flight) bool {
	return a.ends < b.ends || a.ends == b.ends && a.order < b.order
}

// launch holds the decision, and so its slots, for as long as the log says that the request took.
func (t *trial) launch(r *request, d *policy.Decision) {
	t.flights++
	t.inFlight.push(flight{t.now + int64(d.Delay+max(r.duration, 0)), t.flights, d, t.translator.result(r)})
}

// landUntil ends the requests that are over by then, and offers their slots to those that wait.
func (t *trial) landUntil(then int64) {
	for len(t.inFlight.items) > 0 && t.inFlight.items[0].ends <= then {
		f := t.inFlight.pop()
		t.now = f.ends
		f.decision.Done(f.result)
		for i := range f.decision.Limits {
			s := &f.decision.Limits[i]
			if rule := t.byRule[s.Rule]; len(rule.queue) > 0 {
				t.serve(rule, s.Key())
			}
		}
		t.recycle(f.decision)
	}
}

// finish runs on past the last arrival, until nothing is in flight or waiting.
func (t *trial) finish() {
	t.landUntil(math.MaxInt64)
	t.now = math.MaxInt64
	for _, rule := range t.rules {
		t.expire(rule)
	}
}

// waiter is a request in the queue for a slot. In a server it would be a sleeping goroutine, which
// a virtual clock cannot wake, so here it asks the policy again whenever a slot is freed.
type waiter struct {
	request
	key     string
	refusal *policy.Decision
}

// enqueue reports whether a request that found no free slot may wait for one.
func (t *trial) enqueue(r *request, d *policy.Decision) bool {
	if d.Outcome != policy.Unavailable {
		return false
	}
	s := d.Tightest()
	rule := t.byRule[s.Rule]
	if s.Reason != policy.Overloaded || rule.spec.Queue.Size == 0 {
		return false
	}
	t.expire(rule)
	w := &waiter{request: *r, key: s.Key()}
	w.others, w.refusal = slices.Clone(r.others), t.book(r)
	ahead := 0
	for _, other := range rule.queue {
		if other.key == w.key {
			ahead++
		}
	}
	if ahead >= rule.spec.Queue.Size {
		t.recycle(w.refusal)
		return false
	}
	rule.queue = append(rule.queue, w)
	return true
}

// serve gives a key's free slot to the first in its queue that the other rules let by.
func (t *trial) serve(rule *ruleTrial, key string) {
	t.expire(rule)
	for served := false; !served; {
		i := slices.IndexFunc(rule.queue, func(w *waiter) bool { return w.key == key })
		if i < 0 {
			return
		}
		w := rule.queue[i]
		d := t.book(&w.request)
		if d.Outcome == policy.Unavailable && d.Tightest().Rule == rule.Rule {
			t.recycle(d)
			return
		}
		served, rule.queue = d.Allowed(), slices.Delete(rule.queue, i, i+1)
		t.recycle(w.refusal)
		t.conclude(&w.request, d, t.outcome(d, time.Duration(t.now-w.time)))
	}
}

// expire refuses those that have waited for as long as they may.
func (t *trial) expire(rule *ruleTrial) {
	for len(rule.queue) > 0 && t.now-rule.queue[0].time > int64(rule.spec.Queue.Wait) {
		w := rule.queue[0]
		rule.queue = rule.queue[1:]
		t.translate(&w.request)
		t.conclude(&w.request, w.refusal, refused)
	}
}
