//go:build unix

// Replay times the whole `tidegate replay` command, suggestions included, on generated logs.
//
//	go -C bench run ./replay
//
// With -against, it runs another build in turns with this one, and shows how the two compare.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/tidegate/tidegate/bench/internal/lab"
)

const threeRules = `rules:
  - {name: gateway, limit: 5000/s}
  - {name: per-client, key: ip, limit: 100/min, burst: 20}
  - {name: api, match: {path: /api/**}, key: ip, limit: 300/5min, algorithm: sliding-window}
`

const (
	oneRule = "rules: [{name: per-client, key: ip, limit: 100/min}]"
	queued  = "rules: [{name: per-client, key: ip, limit: 4/s, queue: {size: 5, wait: 2s}}]"
)

func main() {
	lines := flag.Int("lines", 300_000, "lines in the smaller logs; the larger have ten times as many")
	rounds := flag.Int("rounds", 3, "runs for each log, of which the median is shown")
	keep := flag.String("keep", "", "a `folder` in which to leave the logs, for profiling")
	against := flag.String("against", "", "another tidegate `binary`, to compare with")
	flag.Parse()
	if err := run(*lines, *rounds, *keep, *against); err != nil {
		log.Fatal(err)
	}
}

func run(lines, rounds int, folder, against string) (err error) {
	l := new(lab.Lab)
	defer l.Close()
	binary, keep := l.Tidegate(""), folder != ""
	folder = cmp.Or(folder, filepath.Dir(binary))
	rules := filepath.Join(folder, "rules.yaml")

	fmt.Println("| Log | Lines | Lines a second | CPU per line | Peak memory | Speed-up | CPU saving |")
	fmt.Println("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
	var results, theirs []measure
	logs := []traffic{
		{name: "Combined", lines: lines, perSecond: 200},
		{name: "Combined, ten times as long", lines: 10 * lines, perSecond: 200},
		{name: "Combined, ten times as dense", lines: 10 * lines, perSecond: 2000},
		{name: "Combined, half from new clients", lines: lines, perSecond: 200, passersBy: true},
		{name: "The same, ten times as long", lines: 10 * lines, perSecond: 200, passersBy: true},
		{name: "Combined, gzipped", lines: 3 * lines, perSecond: 200, zip: true},
		{name: "Caddy JSON", lines: 3 * lines, perSecond: 200, json: true},
		{name: "Caddy JSON, gzipped", lines: lines, perSecond: 200, json: true, zip: true},
		{name: "Caddy JSON, one rule", lines: 3 * lines, perSecond: 200, json: true, rules: oneRule},
		{name: "Combined, one rule", lines: 3 * lines, perSecond: 200, rules: oneRule},
		{name: "Combined, one rule with a queue", lines: 3 * lines, perSecond: 200, rules: queued},
		{name: "Combined, as Kubernetes keeps it", lines: 3 * lines, perSecond: 200, wrapped: true},
	}
	for i, t := range logs {
		path := filepath.Join(folder, "access.log") // each over the last, since together they are gigabytes
		if keep {
			path = filepath.Join(folder, fmt.Sprintf("%d.log", i))
		}
		if err := errors.Join(t.write(path), os.WriteFile(rules, []byte(cmp.Or(t.rules, threeRules)), 0o600)); err != nil {
			return err
		}
		compared := against != "" && !t.wrapped // which older builds cannot read
		runs, others := make([]measure, rounds), make([]measure, rounds)
		for round := range runs {
			if runs[round], err = replay(binary, rules, path, t.lines); err == nil && compared {
				others[round], err = replay(against, rules, path, t.lines)
			}
			if err != nil {
				return err
			}
		}
		m, ratios := median(runs), "– | –"
		if other := median(others); compared {
			ratios = fmt.Sprintf("%.2f× | %.2f×", other.wall.Seconds()/m.wall.Seconds(), other.cpu.Seconds()/m.cpu.Seconds())
		}
		fmt.Printf("| %s | %d | %.0f | %d ns | %.0f MB | %s |\n", t.name, t.lines, float64(t.lines)/m.wall.Seconds(), int(m.cpu)/t.lines, m.memory/1e6, ratios)
		results, theirs = append(results, m), append(theirs, median(others))
	}
	fmt.Printf("\nSpeed: %.2f× the target of 1,000,000 lines a second.\n", 10*float64(lines)/results[1].wall.Seconds()/1e6)
	printGrowth("lines", results[0], results[1])
	printGrowth("lines and clients", results[3], results[4])

	// This comes last, since a child's peak memory is never below its parent's.
	long := logs[1]
	alone, err := long.decideAlone(rounds)
	if err != nil {
		return err
	}
	fmt.Printf("%s: %d ns a line, and %d ns for the decisions alone.\n", long.name, int(results[1].wall)/long.lines, int(alone.wall)/long.lines)
	if against != "" {
		fmt.Printf("The other build takes %d ns a line.\n", int(theirs[1].wall)/long.lines)
	}
	return nil
}

func median(runs []measure) measure {
	slices.SortFunc(runs, func(a, b measure) int { return cmp.Compare(a.wall, b.wall) })
	return runs[len(runs)/2]
}

func printGrowth(what string, small, large measure) {
	fmt.Printf("Ten times the %s: %.1f× the time (target: about 10×) and %.2f× the memory (target: 1×).\n",
		what, large.wall.Seconds()/small.wall.Seconds(), large.memory/small.memory)
}

type measure struct {
	wall, cpu time.Duration
	memory    float64 // peak resident bytes
}

func replay(binary, rules, path string, lines int) (m measure, err error) {
	cmd := exec.Command(binary, "replay", path, "--config", rules, "--json")
	cmd.Stderr = os.Stderr
	began := time.Now()
	out, err := cmd.Output()
	if m.wall = time.Since(began); err != nil {
		return m, err
	}
	var totals struct{ Requests int }
	if err := json.Unmarshal(out, &totals); err != nil {
		return m, err
	}
	if totals.Requests != lines {
		return m, fmt.Errorf("%s: replayed %d of %d lines", path, totals.Requests, lines)
	}
	m.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	if m.memory = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss); runtime.GOOS != "darwin" {
		m.memory *= 1024
	}
	return m, nil
}
