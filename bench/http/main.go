// Command http compares the middleware with httprate, /v1/check with an empty handler,
// and the proxy with a bare httputil.ReverseProxy. With -only ops, it measures what metrics,
// the history of refusals and traffic, and the refusal log cost /v1/check, with -only state, what the state
// directory does, and with -only customers, what a token or a large table costs the proxy. With -only models, it measures what metering adds to the proxy,
// and with -only usage, what usage for billing does.
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
	"time"
)

var (
	only   = flag.String("only", "", "run one part: middleware, check or proxy; or customers, ops, state, usage, batch or models, which run only if asked for")
	rounds = flag.Int("rounds", 15, "timed rounds, taken in turn")
	span   = flag.Duration("span", 150*time.Millisecond, "length of a round over sockets")
	binary = flag.String("tidegate", "", "the tidegate binary; built if not given")
	keys   = flag.Int("keys", 1_000_000, "live keys for -only state, and rows for -only customers")
	role   = flag.String("role", "", "serve as a baseline; the benchmark starts itself this way")
)

func main() {
	flag.Parse()
	if *role != "" {
		log.Fatal(serveBaseline(*role, flag.Arg(0)))
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *only == "" || *only == "middleware" {
		if err := compareMiddleware(); err != nil || *only != "" {
			return err
		}
	}
	r := new(rig)
	defer r.Close()
	*binary = r.Tidegate(*binary)
	if *only == "ops" {
		return r.compareObserved()
	}
	if *only == "batch" {
		return r.compareBatches()
	}
	if *only == "models" {
		return r.compareModels()
	}
	if *only == "customers" {
		return r.compareCustomers()
	}
	if *only == "usage" {
		return r.compareUsage()
	}
	if *only == "state" {
		return r.compareState()
	}
	fmt.Println("\n| Scenario | Baseline, req/s | Tidegate, req/s | Ratio | Target |\n|---|---|---|---|---|")
	if *only != "proxy" {
		if err := r.compareCheck(); err != nil {
			return err
		}
	}
	if *only != "check" {
		return r.compareProxy()
	}
	return nil
}

// trial runs one round, and returns the requests a second.
type trial func() (float64, error)

// race runs trials in turn, so that the machine's noise falls on all alike. It returns each
// one's median rate, and the median of its ratios to the first one's rate in the same round.
func race(trials ...trial) (rates, ratios []float64, err error) {
	rateSamples, ratioSamples := make([][]float64, len(trials)), make([][]float64, len(trials))
	for round := -1; round < *rounds; round++ { // the first warms up
		for i, run := range trials {
			rate, err := run()
			if err != nil {
				return nil, nil, err
			}
			if round >= 0 {
				rateSamples[i] = append(rateSamples[i], rate)
				ratioSamples[i] = append(ratioSamples[i], rate/rateSamples[0][round])
			}
		}
	}
	for i := range trials {
		rates, ratios = append(rates, median(rateSamples[i])), append(ratios, median(ratioSamples[i]))
	}
	return rates, ratios, nil
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

// clientAddr returns the ith of 16 million addresses.
func clientAddr(i int) string { return fmt.Sprintf("10.%d.%d.%d", i>>16&255, i>>8&255, i&255) }
