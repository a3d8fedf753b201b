package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/match"
	"github.com/tidegate/tidegate/internal/decide/rules"
)

// Explanation says what would become of a request, and why.
type Explanation struct {
	// Outcome goes by lists, bans and rate limits. Whether a slot is free is known only by taking one.
	Outcome Outcome
	// OnAllowList says that the allow list lets the request by, so that no rule or ban applies.
	OnAllowList bool
	// Rules has an entry for every rule, in the file's order, or for each of the request's picks.
	Rules []RuleExplanation
}

// RuleExplanation is one rule's part in an [Explanation].
type RuleExplanation struct {
	Rule *Rule
	// Why says in words why the rule applies or does not. It holds none of the request's text.
	Why string
	// Status is nil if the rule does not apply. Of several keys, it is that of the one that waits longest.
	Status *Status
}

// Explain tells which rules a request meets and what each would say. It charges nothing.
func (p *Policy) Explain(ctx context.Context, req *Request) (Explanation, error) {
	peek, d := *req, new(Decision)
	peek.Mode = Peek
	d.reset(p)
	d.asked = p.now()
	if err := d.gather(ctx, []*Request{&peek}, 0); err != nil {
		return Explanation{}, err
	}
	if d.Outcome == Denied {
		d.Limits = nil
	}
	d.enterMonths(ctx)
	// Unlike a decision, this goes on after a ban, to show every rule.
	if _, err := d.resolve(); err != nil {
		return Explanation{}, err
	}
	if err := d.charge(ctx, book, false); err != nil {
		return Explanation{}, err
	}
	d.confirmMonths(ctx)
	d.conclude()
	met := slices.Clone(d.Limits)
	d.hideIdentity() // for its outcome only
	d.Limits = met

	e, listed := Explanation{Outcome: d.Outcome}, ""
	if d.Outcome == Denied {
		listed = "the request is on the deny list"
	} else if len(d.Limits) == 0 && d.holds(d.set.Allow) {
		e.OnAllowList, listed = true, "the request is on the allow list"
	}
	explained := d.set.rules
	if d.picked {
		explained = nil
		for _, pick := range req.Picks {
			if pick.Rule != nil {
				explained = append(explained, pick.Rule)
			}
		}
	}
	for _, r := range explained {
		entry := RuleExplanation{Rule: r, Why: listed}
		if entry.Status = d.worstUnder(r); entry.Status != nil {
			entry.Why = d.whyApplies(entry.Status)
		} else if listed == "" {
			entry.Why = d.whyNot(r)
		}
		entry.Why += d.whyNoClaims(r)
		e.Rules = append(e.Rules, entry)
	}
	return e, nil
}

func (d *Decision) worstUnder(r *Rule) (worst *Status) {
	for i := range d.Limits {
		if s := &d.Limits[i]; s.Rule == r && (worst == nil || s.RetryAfter > worst.RetryAfter) {
			worst = s
		}
	}
	return worst
}

func (d *Decision) whyApplies(s *Status) string {
	r := s.Rule
	why := "matches " + cmp.Or(r.Match, "its place in the descriptor tree")
	if s.Reason == Unidentified {
		why += "; refused for want of a required attribute"
	} else if attr.IsFallback(s.key) {
		why += fmt.Sprintf("; counted under the client's address for want of %s", strings.Join(r.Key, " or "))
	}
	if _, override := d.policy.recordsFor(r, s.key, s.shard); override != nil && r.overridden(override) != nil {
		why += "; the key has an override"
	}
	if s.Plan != "" {
		why += "; on plan " + s.Plan
	}
	return why
}

func (d *Decision) whyNot(r *Rule) string {
	if d.holds(r.spec.Match) {
		return "excepted: " + r.spec.Except.String()
	}
	var unmet rules.Match
	for _, conditions := range r.spec.Match {
		unmet = append(unmet, slices.DeleteFunc(slices.Clone(conditions), func(c match.Condition) bool {
			return d.holds(rules.Match{{c}})
		}))
	}
	return "applies only if " + unmet.String()
}

// holds tests one match by itself, with the same code that tests them all together.
func (d *Decision) holds(m rules.Match) bool {
	var index match.Index
	for _, conditions := range m {
		index.Add(0, conditions)
	}
	path, _ := d.values.Paths()
	return len(index.Find(&d.search, &d.values, path)) > 0
}
