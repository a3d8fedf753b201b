// Command usage measures the export of a million keys' usage, and what keeping usage adds to a decision.
// It reads /proc, so it runs on Linux.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/bench/internal/lab"
	"github.com/tidegate/tidegate/diskstore"
	"github.com/tidegate/tidegate/internal/limit/store"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/policy"
	"github.com/tidegate/tidegate/redisstore"
)

var (
	keys   = flag.Int("keys", 1_000_000, "how many keys the larger export has")
	binary = flag.String("tidegate", "", "the `BINARY` to measure; built if not given")
)

const (
	rules = "rules: [{name: monthly, key: [tenant], limit: 1000000/month%s}]"
	// The targets: ten times the keys may add this much memory, and no command may hold Redis for longer.
	mostGrowth = 16 // MiB
	mostStall  = 25 * time.Millisecond
)

func main() {
	flag.Parse()
	if !run() {
		fmt.Fprintln(os.Stderr, "a target was missed")
		os.Exit(1)
	}
}

func run() (met bool) {
	var l lab.Lab
	defer l.Close()
	*binary = l.Tidegate(*binary)
	fmt.Println("| Store | Keys | Export, s | Server's peak, MiB | Command's peak, MiB | Redis: mean script, longest command | Stored, bytes a key |\n|---|---|---|---|---|---|---|")
	met = true
	for _, measure := range []func(*lab.Lab, int) (int, bool){onRedis, onDisk} {
		small, quick := measure(&l, *keys/10)
		large, alsoQuick := measure(&l, *keys)
		met = met && quick && alsoQuick && large-small <= mostGrowth
	}
	fmt.Printf("\nA decision in memory over 10,000 keys: %v, and %v with usage: true\n", decisionTime(&l, ""), decisionTime(&l, ", usage: true"))
	return met
}

func onRedis(l *lab.Lab, n int) (peak int, quick bool) {
	server := redistest.Start(l, "slowlog-max-len 100000")
	defer server.Kill()
	url := server.URL() + "?prefix=bench"
	s, err := redisstore.Open(url)
	l.Check(err)
	fill(l, s, n)
	l.Check(s.Close())
	size, _ := strconv.Atoi(server.Info("used_memory"))

	server.Do("config", "resetstat")
	server.Do("config", "set", "slowlog-log-slower-than", 1000)
	server.Do("slowlog", "reset")
	peak = export(l, "Redis", n, "--store", url)
	slow, err := server.Client().SlowLogGet(context.Background(), -1).Result()
	l.Check(err)
	longest := time.Millisecond
	for _, entry := range slow {
		longest = max(longest, entry.Duration)
	}
	mean := regexp.MustCompile(`usec_per_call=(\d+)`).FindStringSubmatch(server.Client().InfoMap(context.Background(), "commandstats").Item("Commandstats", "cmdstat_evalsha"))
	fmt.Printf(" %s µs, at most %v | %d |\n", mean[1], longest, size/n)
	return peak, longest <= mostStall
}

func onDisk(l *lab.Lab, n int) (peak int, quick bool) {
	dir := l.Path(fmt.Sprint("disk-", n))
	s, err := diskstore.Open(dir)
	l.Check(err)
	fill(l, s, n)
	l.Check(s.Close())
	file, err := os.Stat(dir + "/state.db")
	l.Check(err)
	peak = export(l, "Disk", n, "--state", dir)
	fmt.Printf(" | %d |\n", file.Size()/int64(n))
	return peak, true
}

// fill gives each of n keys a total for its present month. The keys renew on 28 different days.
func fill(l *lab.Lab, s store.Usage, n int) {
	tomorrow := time.Now().AddDate(0, 0, 1)
	for first := 0; first < n; first += 5000 {
		b := &store.UsageBatch{Writer: "bench", Sequence: int64(first + 1)}
		for i := first; i < min(first+5000, n); i++ {
			ends := tomorrow.AddDate(0, 0, i*28/n)
			b.Entries = append(b.Entries, &store.UsageEntry{
				Period: store.Period{Rule: "monthly", Ends: ends.Unix(), Days: 30}, Key: fmt.Sprintf("customer-%08d", i), Amount: int64(i),
				Starts: ends.AddDate(0, -1, 0).Unix(), Terms: store.Terms{At: time.Now().UnixMilli(), Limit: 1_000_000}, Expires: ends.Unix(),
			})
		}
		_, err := s.AddUsage(context.Background(), b)
		l.Check(err)
	}
}

// export starts a server, reads its whole export through the command, and returns the server's peak memory.
func export(l *lab.Lab, name string, n int, args ...string) (peak int) {
	admin := redistest.FreeAddr(l)
	config := l.Write("rules.yaml", fmt.Sprintf(rules, ", usage: true"))
	server := exec.Command(*binary, append([]string{"serve", "--config", config, "--listen", "127.0.0.1:0", "--admin-listen", admin}, args...)...)
	defer l.Start(server)()
	redistest.Eventually(l, "the server is ready", func() bool {
		res, err := http.Get("http://" + admin + "/readyz")
		return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
	})

	command := exec.Command(*binary, "admin", "usage", "--admin", admin, "--rule", "monthly", "--csv")
	out, err := command.StdoutPipe()
	l.Check(err)
	began, rows, commandPeak := time.Now(), -1, 0
	l.Check(command.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); rows++ {
		if rows%5000 == 0 {
			peak, commandPeak = max(peak, memoryOf(server)), max(commandPeak, memoryOf(command))
		}
	}
	if l.Check(command.Wait()); rows != n {
		l.Fatalf("the export has %d rows, want %d", rows, n)
	}
	fmt.Printf("| %s | %d | %.1f | %d | %d |", name, n, time.Since(began).Seconds(), peak, commandPeak)
	return peak
}

var anonymous = regexp.MustCompile(`RssAnon:\s*(\d+)`)

// memoryOf returns a process's resident MiB without mapped files, which the system can take back. It is 0 once it has ended.
func memoryOf(cmd *exec.Cmd) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	found := anonymous.FindSubmatch(status)
	if found == nil {
		return 0
	}
	kib, _ := strconv.Atoi(string(found[1]))
	return kib >> 10
}

func decisionTime(l *lab.Lab, fields string) time.Duration {
	p, err := policy.Parse("", fmt.Appendf(nil, rules, fields))
	l.Check(err)
	defer p.Close()
	requests := make([]policy.Request, 10_000)
	for i := range requests {
		requests[i].Attrs = []policy.Attr{{Name: "tenant", Value: fmt.Sprint("customer-", i)}}
	}
	const decisions = 3_000_000
	var d policy.Decision
	began := time.Now()
	for i := range decisions {
		l.Check(p.Decide(context.Background(), &requests[i%len(requests)], &d))
	}
	return time.Since(began) / decisions
}
