package replay

import (
	"github.com/tidegate/tidegate/internal/rules"
	"github.com/tidegate/tidegate/policy"
)

// turns bounds the queues of the rules with a window. In a server the requests that sleep are
// counted, but a policy that only books their turns goes by the longest wait alone.
type turns struct {
	heap[turn]
	waiting map[queueID]int
}

type queueID struct {
	rule *policy.Rule
	key  string
}

// turn is when a request leaves a queue.
type turn struct {
	at    int64
	queue queueID
}

func newTurns() turns {
	return turns{heap[turn]{before: func(a, b turn) bool { return a.at < b.at }}, map[queueID]int{}}
}

func (t *turns) passUntil(now int64) {
	for len(t.items) > 0 && t.items[0].at <= now {
		queue := t.pop().queue
		if t.waiting[queue]--; t.waiting[queue] == 0 {
			delete(t.waiting, queue)
		}
	}
}

// awaitTurn counts a delayed request in the queue of each window that had no room for it.
func (t *trial) awaitTurn(d *policy.Decision) {
	for i := range d.Limits {
		s := &d.Limits[i]
		if queuesForWindow(t.byRule[s.Rule].spec) && !s.Shadow && s.Window > 0 && s.Remaining < s.Cost {
			queue := queueID{s.Rule, s.Key()}
			t.turns.push(turn{t.now + int64(d.Delay), queue})
			t.turns.waiting[queue]++
		}
	}
}

// findsQueueFull reports whether a window's queue has no place for a request. If so, d is its refusal.
func (t *trial) findsQueueFull(req *policy.Request, d *policy.Decision) bool {
	if t.turns.passUntil(t.now); len(t.turns.items) == 0 || t.policy.Match(req, d) != nil {
		return false
	}
	for i := range d.Limits {
		s := &d.Limits[i]
		if rule := t.byRule[s.Rule].spec; queuesForWindow(rule) && s.Cost > 0 && t.turns.waiting[queueID{s.Rule, s.Key()}] >= rule.Queue.Size {
			s.Reason, d.Outcome = policy.OverLimit, policy.Limited
		}
	}
	return d.Outcome == policy.Limited
}

func queuesForWindow(r *rules.Rule) bool {
	return r.Limit != nil && !r.Limit.Algorithm.IsBucket() && r.Queue.Size > 0
}
