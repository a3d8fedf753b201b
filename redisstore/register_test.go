package redisstore

import (
	"testing"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/engine"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

func TestOnlyOneNodeReplacesARegistersNumber(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	node := func() engine.Register {
		limit, err := engine.RegisterLimit(63 * algo.Day)
		want(t, "the limit's error", err, nil)
		meter, err := engine.NewMeter(limit, engine.Options{Name: "months", Store: newStore(t, server.Client()), OnStoreError: engine.FailDeny})
		want(t, "the meter's error", err, nil)
		return engine.Register{Meter: meter}
	}
	a, b := node(), node()
	for _, step := range []struct {
		node             engine.Register
		most, with, then int64
	}{
		{a, 0, 500, 500},
		{b, 0, 600, 500},
		{b, 500, engine.MaxRegistered, engine.MaxRegistered},
		{a, 500, 700, engine.MaxRegistered},
		{a, engine.MaxRegistered, 7, 7},
	} {
		n, ok := step.node.Replace(t.Context(), "acme", step.most, step.with)
		want(t, "the store answered", ok, true)
		want(t, "the number, and as the node knows it", [2]int64{n, step.node.Known("acme")}, [2]int64{step.then, step.then})
	}
	n, _ := b.Load(t.Context(), "acme")
	want(t, "the number on the other node", [2]int64{n, b.Known("acme")}, [2]int64{7, 7})
}
