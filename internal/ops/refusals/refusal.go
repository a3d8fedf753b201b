// Package refusals tells who is being refused, in bounded space: a sketch of the most refused keys,
// each key's last refusals and a sampled log. All count what a rule in shadow would have refused.
package refusals

import (
	"time"

	"github.com/tidegate/tidegate/policy"
)

// refusal is one rule's refusal of a request. With no rule, it is the deny list's or a ban's on
// the client's address, and that is the key.
type refusal struct {
	rule, reason, plan       string
	secret, shadow, degraded bool
	retryAfter               time.Duration
	status                   *policy.Status // nil with no rule
}

// eachRefusal visits the refusals in a decision.
func eachRefusal(d *policy.Decision, visit func(refusal)) {
	explained := d.Allowed()
	for i := range d.Limits {
		if s := &d.Limits[i]; s.Refused() && !s.Repeat && !s.AddressBanned {
			explained = explained || !s.Shadow
			visit(refusal{s.Rule.Name, s.Reason.String(), planOf(s), s.Rule.Secret, s.Shadow, s.Degraded, waitOf(s), s})
		}
	}
	if !explained {
		visit(refusal{reason: d.Outcome.String(), retryAfter: d.RetryAfter})
	}
}

// waitOf returns 0 if no wait would help.
func waitOf(s *policy.Status) time.Duration {
	if s.IsShut() && s.Reason == policy.OverLimit {
		return 0
	}
	return s.RetryAfter
}

// planOf returns the plan whose limit applied. Without a limit, the name could be a stranger's.
func planOf(s *policy.Status) string {
	if s.Window == 0 {
		return ""
	}
	return s.Plan
}

func (r *refusal) appendKey(dst []byte, d *policy.Decision) []byte {
	if r.status == nil {
		return d.AppendClientKey(dst)
	}
	return r.status.AppendKey(dst)
}
