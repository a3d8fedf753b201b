// Command overload compares concurrency limiters.
//
//	overload pool    a service bound by a worker pool, on loopback
//	overload cpu     a service bound by one core, on loopback
//	overload mixed   slow calls that need a worker beside fast ones that do not, on loopback
//	overload sweep   many services and mixes, in virtual time
//	overload slots   the cost of acquiring and releasing
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"slices"
	"strings"
	"time"
)

var (
	only   = flag.String("only", "", "run only these limiters, separated by commas")
	settle = flag.Duration("settle", 5*time.Second, "time to adapt after each change, before measuring")
	span   = flag.Duration("span", 3*time.Second, "length of each measurement")
	proxy  = flag.String("proxy", "", "run Tidegate as `binary` proxy in front of the service, not inside it")
	trace  = flag.Bool("trace", false, "also print the figures for the time to adapt, or the sweep's misses")
	cases  = flag.Uint64("cases", 600, "how many cases the sweep runs")

	firstSeed = flag.Uint64("seed", 0, "the seed of the sweep's first case")
	quickest  = flag.Duration("quickest", 0, "leave out the sweep's cases with a lower latency, which take longest to run")
)

func main() {
	flag.Parse()
	switch name := flag.Arg(0); name {
	case "pool", "cpu":
		compare(name)
	case "mixed":
		compareMixed()
	case "sweep":
		runSweep()
	case "slots":
		compareSlots()
	case "serve":
		serve(flag.Arg(1), flag.Arg(2))
	default:
		log.Fatal("usage: overload [flags] pool|cpu|mixed|sweep|slots")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A phase is overload at one capacity. The service takes weight times as much
// of its resource for each request, so a weight of 2 halves the capacity.
type phase struct {
	name   string
	weight int
}

var phases = []phase{{"3× load", 1}, {"capacity halved", 2}, {"capacity doubled again", 1}}

// calibration is what the service does with no limiter and no queue.
type calibration struct {
	capacity float64
	p99      time.Duration
}

func compare(service string) {
	unloaded := map[int]calibration{}
	server := start(service, "none")
	for _, weight := range []int{1, 2} {
		c := calibration{
			capacity: server.closedLoop(weight, 2*services[service].parallel+2, 1500*time.Millisecond).goodput(),
			p99:      server.closedLoop(weight, 1, 1500*time.Millisecond).p99(),
		}
		unloaded[weight] = c
		fmt.Printf("Weight %d: capacity %.0f/s, unloaded p99 %s\n", weight, c.capacity, millis(c.p99))
	}
	server.stop()

	fmt.Println("\n| Limiter | Phase | Goodput, of capacity | p99 | Times unloaded | Shed |\n|---|---|---|---|---|---|")
	results := map[string][]result{}
	for _, limiter := range limiters {
		if *only == "" || slices.Contains(strings.Split(*only, ","), limiter.name) {
			results[limiter.name] = run(service, limiter.name, unloaded)
		}
	}

	fmt.Println("\nTargets: nothing shed at half load; then at least 90% of capacity, at most 3× the unloaded p99,")
	fmt.Println("and at most 0.5× the p99 of the better rival among those with 95% of our goodput.")
	for i, ours := range results["tidegate"] {
		best := time.Duration(math.MaxInt64)
		for _, rival := range []string{"failsafe-go", "aegis"} {
			if r := results[rival]; r != nil && r[i].goodput() >= 0.95*ours.goodput() {
				best = min(best, r[i].p99())
			}
		}
		if best == math.MaxInt64 {
			fmt.Printf("%s: no rival has our goodput\n", phases[i].name)
		} else {
			fmt.Printf("%s: %.2f× the rival's p99\n", phases[i].name, float64(ours.p99())/float64(best))
		}
	}
}

// run takes a fresh server through the phases with no pause between them.
func run(service, limiter string, unloaded map[int]calibration) []result {
	stages := []stage{{weight: 1, rate: unloaded[1].capacity / 2, length: *span}}
	names := []string{"half load"}
	for _, p := range phases {
		rate := 3 * unloaded[p.weight].capacity
		stages = append(stages, stage{p.weight, rate, *settle}, stage{p.weight, rate, *span})
		names = append(names, "(adapting)", p.name)
		if limiter == "none" {
			break // there is nothing to adapt
		}
	}

	server := startGuarded(service, limiter)
	defer server.stop()
	var measured []result
	for i, r := range server.openLoop(stages) {
		if c := unloaded[stages[i].weight]; i%2 == 0 || *trace {
			fmt.Printf("| %s | %s | %.0f%% | %s | %.1f | %d |\n",
				limiter, names[i], 100*r.goodput()/c.capacity, millis(r.p99()), float64(r.p99())/float64(c.p99), r.shed)
		}
		if i > 0 && i%2 == 0 {
			measured = append(measured, r)
		}
	}
	return measured
}

func millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
