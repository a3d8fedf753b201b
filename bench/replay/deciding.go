//go:build unix

package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/tidegate/tidegate/policy"
)

// decideAlone times nothing but the policy on a log's requests. It runs on one core, with
// nothing else to share the caches.
func (t traffic) decideAlone(rounds int) (measure, error) {
	source, err := policy.ParseSource("rules.yaml", []byte(cmp.Or(t.rules, threeRules)))
	if err != nil {
		return measure{}, err
	}
	type arrival struct {
		at     time.Time
		addr   netip.Addr
		target string
	}
	var arrivals []arrival
	for r := range t.requests(rand.New(rand.NewPCG(1, 2))) {
		arrivals = append(arrivals, arrival{r.at.Truncate(time.Second), netip.MustParseAddr(r.client), r.target})
	}
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return a.at.Compare(b.at) })

	runs := make([]measure, rounds)
	for round := range runs {
		now := arrivals[0].at
		p, err := policy.New(source, policy.WithClock(func() time.Time { return now }))
		if err != nil {
			return measure{}, err
		}
		var req policy.Request
		var d policy.Decision
		began := time.Now()
		for _, a := range arrivals {
			now, req.Addr, req.Path = a.at, a.addr, a.target
			if err := p.Book(context.Background(), &req, &d); err != nil {
				return measure{}, err
			}
		}
		runs[round].wall = time.Since(began)
	}
	return median(runs), nil
}
