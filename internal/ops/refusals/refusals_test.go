package refusals

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/internal/ops/mask"
	"github.com/tidegate/tidegate/policy"
)

var keyed, _ = policy.Parse("", []byte("deny: [192.0.2.0/24]\nrules: [{name: open, key: k, limit: 1/s}]"))

func denial(ip string) *policy.Decision {
	d := new(policy.Decision)
	_ = keyed.Match(&policy.Request{Attrs: []policy.Attr{{Name: "ip", Value: ip}}}, d)
	return d
}

func refused(rule, key string, attrs ...policy.Attr) *policy.Decision {
	d := new(policy.Decision)
	_ = keyed.Match(&policy.Request{Attrs: append(attrs, policy.Attr{Name: "k", Value: key})}, d)
	s := &d.Limits[0]
	s.Rule, s.Reason, s.RetryAfter = &policy.Rule{Name: rule, Secret: rule == "secret"}, policy.OverLimit, time.Minute
	d.Outcome = policy.Limited
	return d
}

func TestHeavyKeysStandOutInAFlood(t *testing.T) {
	sketch := NewSketch()
	for i := range 200_000 {
		sketch.Observe(refused("a", strconv.Itoa(i)))
		if i > 100_000 && i%50 == 0 { // five latecomers, each one in 250
			sketch.Observe(refused("a", fmt.Sprint("heavy", i/50%5)))
		}
	}
	for _, e := range sketch.Top(5, "") {
		if !strings.HasPrefix(e.Key, "heavy") || e.Count < 380 || e.Count > 400 {
			t.Errorf("%s has %d, where the heavy keys have 400", e.Key, e.Count)
		}
	}
	if all := sketch.Top(1e6, ""); len(all) != buckets*slotsPerBucket {
		t.Errorf("%d keys are held", len(all))
	}
}

func TestRefusalsAreCountedByRuleAndForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sketch := NewSketch()
		wantTop := func(rule, want string) {
			t.Helper()
			got := ""
			for _, e := range sketch.Top(9, rule) {
				got += fmt.Sprintf("%s/%s=%d until %v;", e.Rule, e.Key, e.Count, time.Until(e.Until))
			}
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		sketch.Observe(refused("a", "k"))
		sketch.Observe(refused("b", "k"))
		time.Sleep(Period)
		sketch.Observe(refused("b", "k"))
		wantTop("", "b/k=2 until 1m0s;a/k=1 until -4m0s;")
		wantTop("a", "a/k=1 until -4m0s;")
		time.Sleep(Period)
		wantTop("", "b/k=1 until -4m0s;")
		time.Sleep(Period)
		wantTop("", "")
	})
}

func TestAKeyThatIsRefusedNowComesBeforeThoseThatHaveStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sketch := NewSketch()
		for i := range 110 * 5 {
			sketch.Observe(refused("a", strconv.Itoa(i%110)))
		}
		time.Sleep(2 * time.Minute)
		began := time.Now()
		sketch.Observe(refused("a", "new"))
		time.Sleep(10 * time.Second)
		sketch.Observe(refused("a", "new"))
		top := sketch.Top(100, "")[0]
		if top.Key != "new" || !top.First.Equal(began) || !top.Last.Equal(time.Now()) {
			t.Errorf("the first is %+v", top)
		}
		sketch.Revise(&top, 0, 0)
		time.Sleep(2 * linger)
		if top := sketch.Top(100, "")[0]; top.Key == "new" {
			t.Errorf("once it would pass, the first is still %+v", top)
		}
	})
}

func newLog(t testing.TB, out io.Writer) *Log {
	t.Helper()
	log, err := NewLog(slog.New(slog.NewTextHandler(out, nil)), mask.NewBook(), 10, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func TestAFloodWritesFewLinesAndHidesNoOtherRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := newLog(t, &out)
		for range 5000 {
			log.Observe(refused("flooded", strings.Repeat("\n", 16000)))
		}
		log.Observe(refused("secret", "hunter2"))
		log.Observe(denial("192.0.2.1"))
		log.Close()
		text, skipped := out.String(), 0
		for _, part := range strings.Split(text, "skipped=")[1:] {
			n, _ := strconv.Atoi(strings.Fields(part)[0])
			skipped += n
		}
		if strings.Count(text, "\n") != 12 || len(text) > 6000 || skipped != 4990 ||
			!strings.Contains(text, "rule=secret key=**** ref=ref:") || !strings.Contains(text, "key=192.0.2.1 reason=denied") {
			t.Errorf("the log:\n%s", text)
		}
	})
}

func TestARequestThatNeverFitsIsLoggedWithNoWait(t *testing.T) {
	var out strings.Builder
	log, d := newLog(t, &out), refused("budget", "k")
	d.Limits[0].NeverFits = true
	log.Observe(d)
	if log.Close(); !strings.Contains(out.String(), "retry_after_ms=0 ") {
		t.Errorf("the log:\n%s", &out)
	}
}

func TestManyRulesShareOneBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := newLog(t, &out)
		for i := range 5000 {
			log.Observe(refused(strconv.Itoa(i), "k"))
		}
		log.Close()
		if lines := strings.Count(out.String(), "\n"); lines != 100 {
			t.Errorf("%d lines", lines)
		}
	})
}

func TestAStalledLogDelaysNoDecision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if Observe blocks
		reader, writer := io.Pipe()
		log := newLog(t, writer)
		for range 1000 {
			log.Observe(refused("a", "k"))
			time.Sleep(time.Minute)
		}
		if skipped := log.skipped.Load(); skipped != 1000-1-256 {
			t.Errorf("%d skipped", skipped)
		}
		reader.Close()
		log.Close()
	})
}

func TestCountingARefusalAllocatesNothing(t *testing.T) {
	sketch, trails, log, d := NewSketch(), NewTrails(), newLog(t, io.Discard), refused("a", "203.0.113.9")
	defer log.Close()
	if allocs := testing.AllocsPerRun(10_000, func() { sketch.Observe(d); trails.Observe(d); log.Observe(d) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestAKeyThatKeepsAskingComesBeforeQuietOnes(t *testing.T) {
	now := time.Now()
	entries := []Entry{
		{Key: "ended", Count: 900, Last: now.Add(-time.Minute), Until: now.Add(-time.Second)},
		{Key: "shadowed", Count: 90, Last: now, Until: now.Add(time.Hour), Shadow: true},
		{Key: "quiet", Count: 9, Last: now.Add(-2 * time.Minute), Until: now.Add(time.Hour)},
		{Key: "newcomer", Count: 1, Last: now.Add(-10 * time.Second), Until: now.Add(time.Hour)},
		{Key: "asking", Count: 1, Last: now.Add(-time.Second), Until: now.Add(time.Hour)},
	}
	slices.SortFunc(entries, ByRank(now))
	for i, want := range []string{"asking", "newcomer", "quiet", "shadowed", "ended"} {
		if entries[i].Key != want {
			t.Errorf("place %d has %s, want %s", i, entries[i].Key, want)
		}
	}
}

func TestSearchingAPathForSecretsAllocatesNothing(t *testing.T) {
	p, err := policy.Parse("", []byte("rules: [{name: pair, key: [header.X-Api-Key, user], limit: 0/day}]"))
	if err != nil {
		t.Fatal(err)
	}
	trails, d := NewTrails(), new(policy.Decision)
	req := policy.Request{
		Path:  "/a/path/that/is/longer/than/any/part/of/the/key",
		Attrs: []policy.Attr{{Name: "header.X-Api-Key", Value: "live-0123456789abcdef"}, {Name: "user", Value: "7"}},
	}
	if err := p.Decide(t.Context(), &req, d); err != nil || d.Allowed() {
		t.Fatal(d.Outcome, err)
	}
	if allocs := testing.AllocsPerRun(10_000, func() { trails.Observe(d) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
