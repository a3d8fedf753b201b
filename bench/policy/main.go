// Command policy measures how a decision's time depends on the number of rules and of overrides.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"testing"
	"time"

	"github.com/tidegate/tidegate/policy"
)

var (
	rounds = flag.Int("rounds", 101, "timed rounds, taken in turn; the median counts")
	calls  = flag.Int("calls", 10_000, "decisions in a round")
)

// trial is a policy and the requests that it is given in turn.
type trial struct {
	policy   *policy.Policy
	requests []policy.Request
	next     int
	decision policy.Decision
}

func newTrial(file string, requests []policy.Request, applying int) *trial {
	p, err := policy.Parse("rules.yaml", []byte(file))
	check(err)
	t := &trial{policy: p, requests: requests}
	for range requests {
		if t.decide(); len(t.decision.Limits) != applying {
			log.Fatalf("%d rules applied, not %d", len(t.decision.Limits), applying)
		}
	}
	return t
}

func (t *trial) decide() {
	check(t.policy.Decide(context.Background(), &t.requests[t.next], &t.decision))
	t.decision.Done(policy.Result{})
	if t.next++; t.next == len(t.requests) {
		t.next = 0
	}
}

// race returns each trial's median time for a decision, in nanoseconds.
func race(trials ...*trial) (medians []float64) {
	samples := make([][]float64, len(trials))
	for range *rounds {
		for i, t := range trials {
			began := time.Now()
			for range *calls {
				t.decide()
			}
			samples[i] = append(samples[i], float64(time.Since(began))/float64(*calls))
		}
	}
	for _, s := range samples {
		slices.Sort(s)
		medians = append(medians, s[len(s)/2])
	}
	return medians
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	flag.Parse()
	fmt.Print("| Decision | ns | Allocations |\n|---|---|---|\n")
	for _, c := range common {
		t := newTrial(c.file, clients(10_000, func(int, *policy.Request) {}), c.applying)
		fmt.Printf("| %s | %.0f | %.0f |\n", c.name, race(t)[0], testing.AllocsPerRun(1000, t.decide))
	}

	fmt.Print("\n| Rules differ by | 10 rules, ns | 1,000 rules, ns | Ratio (target: at most 2) |\n|---|---|---|---|\n")
	for _, s := range shapes {
		ns := race(s.trial(10), s.trial(1000))
		fmt.Printf("| %s | %.0f | %.0f | %.2f× |\n", s.name, ns[0], ns[1], ns[1]/ns[0])
	}

	fmt.Print("\n| Requests come from | No overrides, ns | 100,000 overrides, ns | Slower by (target: under 20%) |\n|---|---|---|---|\n")
	for _, o := range overridden {
		ns := race(o.trial(0), o.trial(100_000))
		fmt.Printf("| %s | %.0f | %.0f | %.0f%% |\n", o.name, ns[0], ns[1], 100*(ns[1]/ns[0]-1))
	}
}
