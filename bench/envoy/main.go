// Command envoy measures Envoy's rate limit protocol against an empty gRPC handler and, given their
// programs, against Gubernator and envoyproxy/ratelimit. Every server is a process on loopback.
package main

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"
)

var (
	binary     = flag.String("tidegate", "", "the tidegate program; built if not given")
	gubernator = flag.String("gubernator", "", "the Gubernator program")
	ratelimit  = flag.String("ratelimit", "", "the envoyproxy/ratelimit program")
	only       = flag.String("only", "", "beside the empty handler, run only the servers whose names contain this")
	rounds     = flag.Int("rounds", 15, "turns that each server gets")
	span       = flag.Duration("span", 400*time.Millisecond, "length of a turn")
	empty      = flag.String("empty", "", "serve an empty handler on this address")
	tuned      = flag.Bool("tuned", false, "with -empty, use Tidegate's gRPC and heap settings")
)

// contender is a server, and the least share of the empty handler's rate that it should reach.
type contender struct {
	name   string
	target string
	start  func(*rig) *server

	*server
	rates, shares []float64
	p99           time.Duration
}

func contenders() []*contender {
	all := []*contender{
		{name: "empty handler", start: func(r *rig) *server { return r.startEmpty(false) }},
		{name: "empty handler, Tidegate's settings", start: func(r *rig) *server { return r.startEmpty(true) }},
		{name: "Tidegate, Envoy files, memory", target: "90%", start: func(r *rig) *server { return r.startTidegate(envoyFiles, false) }},
		{name: "Tidegate, rules file, memory", target: "90%", start: func(r *rig) *server { return r.startTidegate(rulesFile, false) }},
		{name: "Tidegate, Envoy files, Redis", target: "70%", start: func(r *rig) *server { return r.startTidegate(envoyFiles, true) }},
		{name: "Tidegate, rules file, Redis", target: "70%", start: func(r *rig) *server { return r.startTidegate(rulesFile, true) }},
	}
	if *gubernator != "" {
		all = append(all, &contender{name: "Gubernator, memory", start: (*rig).startGubernator})
	}
	if *ratelimit != "" {
		all = append(all, &contender{name: "envoyproxy/ratelimit, Redis", start: (*rig).startRatelimit})
	}
	return append(all[:1], slices.DeleteFunc(all[1:], func(c *contender) bool { return !strings.Contains(c.name, *only) })...)
}

func main() {
	if flag.Parse(); *empty != "" {
		serveEmpty(*empty, *tuned)
		return
	}
	r, all := new(rig), contenders()
	defer r.Close()
	*binary = r.Tidegate(*binary)
	for _, c := range all {
		c.server = c.start(r)
		c.flood(*span / 2)
	}
	// Taking turns, and comparing within a round, evens out whatever else the machine is doing.
	for round := range *rounds {
		for _, c := range all {
			c.rates = append(c.rates, c.flood(*span))
			c.shares = append(c.shares, c.rates[round]/all[0].rates[round])
		}
	}
	for _, c := range all {
		c.p99 = c.pace(median(c.rates)/2, 5**span)
		c.audit()
	}
	report(all)
}

func report(all []*contender) {
	fmt.Printf("%d calls in flight, %d keys. The p99 is at half of each server's own peak; its target is 10 ms.\n\n", inFlight, keys)
	fmt.Println("| Server | Calls a second | Of the empty handler | Target | p99 | Server's CPU per call |\n|---|---|---|---|---|---|")
	for _, c := range all {
		fmt.Printf("| %s | %.0f | %.0f%% | %s | %.1f ms | %.1f µs |\n",
			c.name, median(c.rates), 100*median(c.shares), c.target, c.p99.Seconds()*1e3, c.stop().Seconds()*1e6/float64(c.calls.Load()))
	}
	fmt.Println()
	for _, rival := range all {
		program, store, _ := strings.Cut(rival.name, ", ")
		for _, ours := range all {
			if program != "Tidegate" && strings.HasPrefix(ours.name, "Tidegate") && strings.HasSuffix(ours.name, ", "+store) {
				fmt.Printf("%s: %.2f× %s\n", ours.name, median(ours.shares)/median(rival.shares), program)
			}
		}
	}
	if *gubernator != "" {
		fmt.Println("The aim is 2× Gubernator.")
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
