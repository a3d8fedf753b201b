package policy_test

import (
	"testing"

	"github.com/tidegate/tidegate/policy"
)

func TestPreparingNeverChangesTheAnswer(t *testing.T) {
	g := load(t, "rules: [{name: r, key: ip, limit: 1/day}]")
	a, b := from("192.0.2.1"), from("192.0.2.2")
	var d policy.Decision
	allowed := func(req *policy.Request) bool {
		t.Helper()
		must(t, g.Decide(t.Context(), req, &d))
		return d.Allowed()
	}

	g.Prepare(&a, &d)
	g.Prepare(&a, &d)
	equal(t, "the first request, prepared twice", allowed(&a), true)
	equal(t, "the second, not prepared", allowed(&a), false)
	equal(t, "its limits", len(d.Limits), 1)

	g.Prepare(&a, &d)
	equal(t, "another than the one prepared", allowed(&b), true)

	g.Prepare(&a, &d)
	g.reload("rules: [{name: other, key: ip, limit: 5/day}]")
	equal(t, "one prepared before a reload", allowed(&a), true)

	bad := policy.Request{Cost: -1}
	if g.Prepare(&bad, &d); g.Decide(t.Context(), &bad, &d) == nil {
		t.Error("a bad request was decided")
	}
}
