//go:build unix

// Replay times the whole `tidegate replay` command, suggestions included, on generated logs.
//
//	go -C bench run ./replay
package main

import (
	"cmp"
	"encoding/json"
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

func main() {
	lines := flag.Int("lines", 300_000, "lines in the smaller logs; the larger have ten times as many")
	rounds := flag.Int("rounds", 3, "runs for each log, of which the median is shown")
	keep := flag.String("keep", "", "a `folder` in which to leave the logs, for profiling")
	flag.Parse()
	if err := run(*lines, *rounds, *keep); err != nil {
		log.Fatal(err)
	}
}

func run(lines, rounds int, folder string) (err error) {
	l := new(lab.Lab)
	defer l.Close()
	binary, keep := l.Tidegate(""), folder != ""
	folder = cmp.Or(folder, filepath.Dir(binary))
	rules := filepath.Join(folder, "rules.yaml")
	if err := os.WriteFile(rules, []byte(threeRules), 0o600); err != nil {
		return err
	}

	fmt.Printf("| Log | Lines | Lines a second | CPU per line | Peak memory |\n| --- | ---: | ---: | ---: | ---: |\n")
	var results []measure
	for i, t := range []traffic{
		{name: "Combined", lines: lines, perSecond: 200},
		{name: "Combined, ten times as long", lines: 10 * lines, perSecond: 200},
		{name: "Combined, ten times as dense", lines: 10 * lines, perSecond: 2000},
		{name: "Combined, half from new clients", lines: lines, perSecond: 200, passersBy: true},
		{name: "The same, ten times as long", lines: 10 * lines, perSecond: 200, passersBy: true},
		{name: "Combined, gzipped", lines: 3 * lines, perSecond: 200, zip: true},
		{name: "Caddy JSON", lines: 3 * lines, perSecond: 200, json: true},
	} {
		path := filepath.Join(folder, "access.log") // each over the last, since together they are gigabytes
		if keep {
			path = filepath.Join(folder, fmt.Sprintf("%d.log", i))
		}
		if err := t.write(path); err != nil {
			return err
		}
		runs := make([]measure, rounds)
		for round := range runs {
			if runs[round], err = replay(binary, rules, path, t.lines); err != nil {
				return err
			}
		}
		slices.SortFunc(runs, func(a, b measure) int { return cmp.Compare(a.wall, b.wall) })
		m := runs[rounds/2]
		fmt.Printf("| %s | %d | %.0f | %d ns | %.0f MB |\n", t.name, t.lines, float64(t.lines)/m.wall.Seconds(), int(m.cpu)/t.lines, m.memory/1e6)
		results = append(results, m)
	}
	fmt.Printf("\nSpeed: %.2f× the target of 1,000,000 lines a second.\n", 10*float64(lines)/results[1].wall.Seconds()/1e6)
	printGrowth("lines", results[0], results[1])
	printGrowth("lines and clients", results[3], results[4])
	return nil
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
