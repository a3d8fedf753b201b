package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/testkit/sweep"
)

// A tally sums up some cases of the sweep.
type tally struct {
	goodputs                           []float64
	met, shedEarly, starved, shedSurge int
	hopeless                           int // misses that are the oracle's too
}

// An outcome is a case and how it went.
type outcome struct {
	sweep.Case
	sweep.Result
	met, hopeless, shedSurge bool
}

func try(c sweep.Case) outcome {
	r := c.Run()
	return outcome{c, r, c.Meets(r), !c.Meets(r) && !c.Meets(c.RunOracle()), c.RunSurge() > 0}
}

func (t *tally) add(o outcome) {
	count := func(n *int, holds bool) {
		if holds {
			*n++
		}
	}
	t.goodputs = append(t.goodputs, o.Goodput)
	count(&t.met, o.met)
	count(&t.hopeless, o.hopeless)
	count(&t.shedEarly, o.ShedEarly > 0)
	count(&t.starved, o.Classes && o.Healthy < 0.95)
	count(&t.shedSurge, o.shedSurge)
}

func (t *tally) print(name string) {
	if n := len(t.goodputs); n > 0 {
		slices.Sort(t.goodputs)
		fmt.Printf("| %s | %d | %d | %d | %.0f%% | %.0f%% | %d | %d | %d |\n", name, n, t.met, t.hopeless,
			100*t.goodputs[n/2], 100*t.goodputs[n/20], t.starved, t.shedEarly, t.shedSurge)
	}
}

// family groups the cases by how hard they are: slow calls may be new, and clients may have little patience.
func family(c sweep.Case) string {
	calls, clients := "Known calls", "patient clients"
	if c.Sudden {
		calls = "New calls"
	}
	if c.Timeout == 5*c.Latency && c.Latency >= 200*time.Millisecond {
		clients = "impatient clients"
	}
	return calls + ", " + clients
}

func runSweep() {
	var all tally
	byLatency, byFamily := make([]tally, len(sweep.Latencies)), map[string]tally{}
	for seed := *firstSeed; seed < *firstSeed+*cases; seed++ {
		c := sweep.Draw(seed)
		if c.Latency < *quickest {
			continue
		}
		o, t := try(c), byFamily[family(c)]
		if *trace && (!o.met || o.shedSurge) {
			fmt.Printf("%+v\n", o)
		}
		all.add(o)
		t.add(o)
		byFamily[family(c)] = t
		byLatency[slices.Index(sweep.Latencies, c.Latency)].add(o)
	}
	fmt.Println("| Cases | Run | Met every target | Missed by the oracle too | Median goodput | 5th percentile | Under 95% of healthy calls | Shed at half load | Shed in a surge |\n|---|---|---|---|---|---|---|---|---|")
	for i, latency := range sweep.Latencies {
		byLatency[i].print(latency.String())
	}
	for _, name := range slices.Sorted(maps.Keys(byFamily)) {
		t := byFamily[name]
		t.print(name)
	}
	all.print("All")

	fmt.Println("\n| 8 workers at 200 ms, beside | Classes | Worst goodput of 6 | Fewest fast calls served |\n|---|---|---|---|")
	for _, fast := range []float64{200, 20} {
		for _, classes := range []bool{true, false} {
			goodput, healthy := 1.0, 1.0
			for seed := range uint64(6) {
				r := sweep.Mixed(fast, classes, seed).Run()
				goodput, healthy = min(goodput, r.Goodput), min(healthy, r.Healthy)
			}
			fmt.Printf("| %.0f/s at 2 ms | %t | %.0f%% | %.0f%% |\n", fast, classes, 100*goodput, 100*healthy)
		}
	}
}
