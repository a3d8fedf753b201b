package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/internal/offline/accesslog"
)

const fivePerMinute = "rules: [{name: r, key: ip, limit: 5/min}]"

// The log is long enough for several runs on disk.
func TestOrderOfLinesAndFilesMakesNoDifference(t *testing.T) {
	lines := generate(2, 2*runRequests+100, 500)
	want := replay(t, fivePerMinute, lines...)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	o := optionsFor(fivePerMinute, nil)
	o.Logs = []Log{logOf("a", lines[:100]), logOf("b", lines[100:50_000]), logOf("c", lines[50_000:])}
	got := mustRun(t, o)
	if got.Logs = want.Logs; want.Requests != int64(len(lines)) || !reflect.DeepEqual(got, want) {
		t.Errorf("shuffled: %+v, in order: %+v", totals(got), totals(want))
	}
}

// Time passes in the bubble only once all that the first log allows has been decided.
func TestALateLogUndoesWhatWasDecidedWithoutIt(t *testing.T) {
	const rules = "rules: [{name: r, key: ip, limit: 5/min, queue: {size: 3, wait: 30s}}]"
	lines := generate(3, runRequests, 500)
	want := replay(t, rules, lines...)
	synctest.Test(t, func(t *testing.T) {
		o, older := optionsFor(rules, lines[1000:]), logOf("older", lines[:1000])
		o.Logs = append(o.Logs, Log{Open: func() (io.ReadCloser, error) {
			time.Sleep(time.Second)
			return older.Open()
		}})
		got := mustRun(t, o)
		if got.Logs = want.Logs; want.Delayed == 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("with the older log last: %+v, in order: %+v", totals(got), totals(want))
		}
	})
}

func TestRequestsOfOneMomentKeepTheirOrder(t *testing.T) {
	lines := slices.Concat([]string{common("10.0.0.9", start, "/")}, times(runRequests+10, common("10.0.0.1", start, "/")))
	got := replay(t, "rules: [{name: all, limit: 1/min}]", lines...)
	if names := names(got.Clients); got.Clients.Refused != 1 || names[0] != "10.0.0.1" {
		t.Errorf("%d clients were refused: %q", got.Clients.Refused, names)
	}
}

func TestEveryKindOfRule(t *testing.T) {
	for _, c := range []struct {
		name, rules string
		lines       []string
		want        Counts
		client      string // the first of the first rule's keys
	}{
		{"queue", "rules: [{name: r, limit: 1/s, queue: {size: 2, wait: 5s}}]", times(5, event("10.0.0.1", 0, "")), Counts{5, 3, 2, 2}, ""},
		{"shadow", "rules: [{name: r, key: ip, limit: 1/s, shadow: true}]", times(3, event("10.0.0.1", 0, "")), Counts{3, 3, 0, 0}, "10.0.0.1"},
		{"one /64", fivePerMinute, slices.Concat(times(3, event("2001:db8::1", 0, "")), times(3, event("2001:DB8::2", 0, ""))), Counts{6, 5, 1, 0}, "2001:db8::/64"},
		{"host names", fivePerMinute, slices.Concat(times(6, event("a.example", 0, "")), times(5, event("b.example", 0, ""))), Counts{11, 10, 1, 0}, "a.example"},
		{"trusted proxy", "trusted_proxies: [10.0.0.0/8]\n" + fivePerMinute,
			times(6, event("10.0.0.1", 0, `,"http_x_forwarded_for":"1.1.1.1, 192.0.2.7"`)), Counts{6, 5, 1, 0}, "192.0.2.7"},
		{"query and cookie", "rules: [{name: r, key: [query.k, cookie.s], limit: 1/s}]",
			times(2, event("10.0.0.1", 0, `,"path":"/?k=a","http_cookie":"s=b"`)), Counts{2, 1, 1, 0}, "a|b"},
		{"named cost", "rules: [{name: r, key: user, limit: 1000/min, cost: bytes}]",
			slices.Concat(times(3, event("10.0.0.1", 0, `,"user":"ann","bytes":400`)), []string{event("10.0.0.1", 0, `,"bytes":5000`)}), Counts{4, 2, 2, 0}, "ann"},
		{"refund", "rules: [{name: r, key: ip, limit: 2/min, refund_on: 2xx}]",
			slices.Concat(times(9, event("10.0.0.1", 0, `,"status":204`)), times(3, event("10.0.0.1", 1, `,"status":401`))), Counts{12, 11, 1, 0}, "10.0.0.1"},
		{"ban", "rules: [{name: r, key: ip, limit: 1/s, ban: 1min}]",
			[]string{event("10.0.0.1", 0, ""), event("10.0.0.1", 1, ""), event("10.0.0.1", 30_000, ""), event("10.0.0.1", 61_000, "")}, Counts{4, 2, 2, 0}, "10.0.0.1"},
		{"respelled paths", "rules: [{name: r, match: {path: /a/**}, key: path, limit: 1/s}]",
			[]string{common("::1", start, "/A//b"), common("::1", start, "/a/%62?c"), common("::1", start, "/a/%2562"), common("::1", start, "/a/../c")}, Counts{4, 3, 1, 0}, "/a/b"},
		{"deny list", "deny: [10.0.0.2]\n" + fivePerMinute, []string{event("10.0.0.1", 0, ""), event("10.0.0.2", 0, "")}, Counts{2, 1, 1, 0}, "10.0.0.1"},
		{"a breaker never opens", "rules: [{name: r, limit: 100/s, refund_on: 2xx, breaker: true}]", times(50, event("10.0.0.1", 0, `,"status":500`)), Counts{50, 50, 0, 0}, ""},
	} {
		got := replay(t, c.rules, c.lines...)
		wantCounts(t, c.name, totals(got), c.want)
		if key := got.Rules[0].Clients.Top[0].Key; key != c.client {
			t.Errorf("%s: the first key is %q, want %q", c.name, key, c.client)
		}
	}
}

func TestEachRuleCountsItsOwnPart(t *testing.T) {
	got := replay(t, `rules:
  - {name: wide, key: ip, limit: 9/min}
  - {name: tight, match: {path: /a}, key: ip, limit: 3/min}
  - {name: trial, key: ip, limit: 1/min, shadow: true}`,
		slices.Concat(times(5, common("10.0.0.1", start, "/a")), times(2, common("10.0.0.2", start, "/b")))...)
	wantCounts(t, "wide", got.Rules[0].Counts, Counts{7, 5, 0, 0})
	wantCounts(t, "tight", got.Rules[1].Counts, Counts{5, 3, 2, 0})
	wantCounts(t, "trial", got.Rules[2].Counts, Counts{7, 2, 5, 0})
}

func TestAWindowsQueueHoldsNoMoreThanItsSize(t *testing.T) {
	// Twenty at once, twice over, and six from another client.
	lines := slices.Concat(times(20, event("10.0.0.1", 0, "")), times(6, event("10.0.0.2", 0, "")), times(20, event("10.0.0.1", 600_000, "")))
	for _, algorithm := range []string{"token-bucket", "fixed-window", "sliding-log", "sliding-window", "weighted-window"} {
		got := replay(t, "rules: [{name: r, key: ip, limit: 5/min, queue: {size: 2, wait: 3min}, algorithm: "+algorithm+"}]", lines...)
		wantCounts(t, algorithm, totals(got), Counts{46, 20, 26, 5})
		wantCounts(t, algorithm+"'s own", got.Rules[0].Counts, Counts{46, 20, 26, 5})
	}
}

func TestSuggestionsMakeRoomForRequestsThatNoLimitWasAskedAbout(t *testing.T) {
	for _, c := range []struct {
		rule    string
		refused int64
		want    [2]string
	}{
		{"limit: 1/min, ban: 1h", 8, [2]string{"9/min", "9/min"}},
		{"limit: 1000/min, cost: bytes", 9, [2]string{"45000/min", "9/min"}},
	} {
		got := replay(t, "rules: [{name: a, key: ip, "+c.rule+"}, {name: b, key: ip, limit: 100/min}]", times(9, event("10.0.0.1", 0, `,"bytes":5000`))...)
		for i, r := range got.Rules {
			if len(r.Suggestions) != 3 || r.Suggestions[2].Limit != c.want[i] || r.Requests != 9 || r.Refused != []int64{c.refused, 0}[i] {
				t.Errorf("%s: got %+v", c.rule, r)
			}
		}
	}
}

func TestConcurrencyRules(t *testing.T) {
	// Four at once that take a second each, one from another client, and one as the first end.
	lines := slices.Concat(times(4, event("10.0.0.1", 1, `,"duration":1000`)),
		[]string{event("10.0.0.2", 500, `,"duration":10`), event("10.0.0.1", 1001, `,"duration":1000`)})
	for rule, want := range map[string]Counts{
		"concurrency: 2":          {6, 3, 3, 0},
		"fleet_concurrency: 2":    {6, 3, 3, 0},
		"concurrency: 2, key: ip": {6, 4, 2, 0},
		"concurrency: 2, key: ip, queue: {size: 1, wait: 5s}":               {6, 5, 1, 1},
		"concurrency: 1, key: ip, queue: {size: 9, wait: 9s}":               {6, 6, 0, 4},
		"concurrency: 1, key: ip, queue: {size: 9, wait: 2s}":               {6, 4, 2, 2}, // the last is refused at once, with a forecast of 3s
		"concurrency: 1, queue: {size: 9, wait: 100ms}":                     {6, 2, 4, 0},
		"concurrency: 1, shadow: true, queue: {wait: 100ms}":                {6, 6, 0, 0},
		"concurrency: 1, key: ip, limit: 2/min, queue: {size: 9, wait: 9s}": {6, 3, 3, 1},
	} {
		got := replay(t, "rules: [{name: r, "+rule+"}]", lines...)
		wantCounts(t, rule, totals(got), want)
		if s := got.Rules[0].Suggestions; len(s) != 3 || s[2].Concurrency != 5 && s[2].Concurrency != 4 {
			t.Errorf("%s: suggested %+v", rule, s)
		}
	}
}

func TestARequestWaitsInOneQueueAfterAnother(t *testing.T) {
	got := replay(t, `rules:
  - {name: each, key: ip, concurrency: 1, queue: {wait: 5s}}
  - {name: all, concurrency: 1, queue: {wait: 5s}}`,
		event("10.0.0.1", 1, `,"duration":1000`), event("10.0.0.2", 2, `,"duration":1000`), event("10.0.0.1", 3, `,"duration":1000`), event("10.0.0.2", 4, `,"duration":1000`))
	if wantCounts(t, "totals", totals(got), Counts{4, 4, 0, 3}); got.LongestDelayMs != 2997 {
		t.Errorf("the longest delay is %v ms", got.LongestDelayMs)
	}
}

func TestPrioritiesCountInEveryKindOfQueue(t *testing.T) {
	// The first is served at once and the next two fill the queue. The last to come matters most.
	var lines []string
	for i, path := range []string{"/", "/", "/", "/pay"} {
		lines = append(lines, event(fmt.Sprint("10.0.0.", i+1), 1+i, `,"duration":1000,"path":"`+path+`"`))
	}
	for _, limit := range []string{"concurrency: 1", "limit: 1/s", "limit: 1/s, algorithm: sliding-log"} {
		for priorities, loser := range map[string]string{"": "10.0.0.4", "priorities: {high: {path: /pay}}\n": "10.0.0.3"} {
			got := replay(t, priorities+"rules: [{name: r, "+limit+", queue: {size: 2, wait: 9s}}]", lines...)
			wantCounts(t, priorities+limit, totals(got), Counts{4, 3, 1, 2})
			if refused := got.Clients.Top[0].Key; refused != loser {
				t.Errorf("%s%s: refused %s, want %s", priorities, limit, refused, loser)
			}
		}
	}
}

func TestManyRulesOnOneKey(t *testing.T) {
	rules, lines := "rules:\n", []string(nil)
	for i := range 20 {
		rules += fmt.Sprintf("- {name: r%d, match: {path: /%d}, key: ip, limit: 1/min}\n", i, i)
		lines = append(lines, times(i+1, common("10.0.0.1", start, fmt.Sprint("/", i)))...)
	}
	for i, r := range replay(t, rules, lines...).Rules {
		wantCounts(t, r.Name, r.Clients.Top[0].Counts, Counts{int64(i + 1), 1, int64(i), 0})
	}
}

func TestLittlesLawOnTheBusiestMinute(t *testing.T) {
	var lines []string
	for ms := 0; ms < 180_000; ms += 100 {
		took := `,"duration":20`
		if ms/60_000 == 1 {
			took = `,"duration":2000`
		}
		lines = append(lines, event("10.0.0.1", ms, took))
	}
	c := replay(t, fivePerMinute, lines...).Concurrency
	if !c.From.Equal(start.Add(time.Minute)) || c.Rate != 10 || c.LatencyMs != 2000 || c.InFlight != 20 || c.Suggested != 35 {
		t.Errorf("got %v, %+v", c.From, c.Sizing)
	}
}

// A suggestion is right if a replay with it leaves that many untouched, and one with less does not.
func TestSuggestionsAreTheSmallestThatWork(t *testing.T) {
	lines := generate(3, 3000, 3000)
	for _, c := range []struct {
		more         string
		burstPercent int64
	}{
		{"", 0}, {"", 20}, {"", 250}, {", cost: 3", 0}, {", algorithm: fixed-window", 0},
		{", algorithm: leaky-bucket", 10}, {", algorithm: leaky-bucket", 0}, {", algorithm: leaky-bucket, cost: 3", 0},
		{", algorithm: sliding-log", 0}, {", algorithm: sliding-window, cells: 30", 0}, {", algorithm: weighted-window", 0},
	} {
		with := func(count int64) Rule {
			burst := ""
			if c.burstPercent > 0 {
				burst = fmt.Sprintf(", burst: %d", max(count*c.burstPercent/100, 1))
			}
			return replay(t, fmt.Sprintf("rules: [{name: r, key: ip, limit: %d/min%s%s}]", count, burst, c.more), lines...).Rules[0]
		}
		suggestions := with(100).Suggestions
		if len(suggestions) != 3 || suggestions[0].Limit == suggestions[2].Limit {
			t.Fatalf("%+v: suggested %+v", c, suggestions)
		}
		for _, s := range []Suggestion{suggestions[0], suggestions[2]} {
			var count int64
			if _, err := fmt.Sscanf(s.Limit, "%d/min", &count); err != nil || c.burstPercent > 0 && s.Burst != count*c.burstPercent/100 {
				t.Fatalf("%+v: suggested %+v", c, s)
			}
			untouched := func(r Rule) float64 {
				return 100 * float64(r.Clients.Count-r.Clients.Refused) / float64(r.Clients.Count)
			}
			if enough, less := untouched(with(count)), untouched(with(count-1)); enough < s.Untouched || less >= s.Untouched {
				t.Errorf("%+v: %+v leaves %.2f%% untouched, and one less %.2f%%", c, s, enough, less)
			}
		}
	}
}

func TestSharesOfClients(t *testing.T) {
	var lines []string
	for client := range 2000 { // of which the last 21 send 2, 3, … 22
		lines = append(lines, times(max(client-1977, 1), event(fmt.Sprintf("10.0.%d.%d", client/256, client%256), 0, ""))...)
	}
	want := []Suggestion{
		{99, "2/min", 2, 0, "limit: 2/min\nburst: 2\n"}, {99.9, "20/min", 20, 0, "limit: 20/min\nburst: 20\n"}, {100, "22/min", 22, 0, "limit: 22/min\nburst: 22\n"},
	}
	o := optionsFor(fivePerMinute, lines)
	o.Top = 2
	got := mustRun(t, o)
	if !slices.Equal(got.Rules[0].Suggestions, want) {
		t.Errorf("got %+v, want %+v", got.Rules[0].Suggestions, want)
	}
	if c := got.Clients; c.Count != 2000 || c.Refused != 17 || !slices.Equal(names(c), []string{"10.0.7.207", "10.0.7.206"}) {
		t.Errorf("clients: %+v", c)
	}
}

func TestComparisonNamesWhoIsNewlyRefused(t *testing.T) {
	o := optionsFor(fivePerMinute, slices.Concat(
		times(9, event("10.0.0.1", 0, `,"user":"always"`)),
		times(4, event("10.0.0.2", 0, `,"user":"newly"`)),
		times(2, event("10.0.0.3", 0, `,"user":"never"`)),
		times(3, event("10.0.0.4", 0, `,"user":"shares"`)), times(3, event("10.0.0.4", 0, `,"user":"an-office"`))))
	o.Proposed = sourceOf("new.yaml", "rules: [{name: per-user, key: user, limit: 3/min}]")
	got := mustRun(t, o)
	c := got.Comparison
	wantCounts(t, "before", totals(got), Counts{21, 16, 5, 0})
	wantCounts(t, "after", c.Counts, Counts{21, 14, 7, 0})
	if got := fmt.Sprint(names(c.NewlyRefused), names(*c.Rules[0].NewlyRefused), names(c.Spared)); got != "[10.0.0.2] [newly] [10.0.0.4]" {
		t.Errorf("newly refused addresses and keys, and spared addresses: %s", got)
	}
}

func TestComparisonNamesWhoIsRefusedMoreOrLess(t *testing.T) {
	o := optionsFor(fivePerMinute, slices.Concat(
		times(6, event("10.0.0.1", 0, `,"user":"worse"`)), times(4, event("10.0.0.3", 0, `,"user":"denied"`)),
		times(6, event("10.0.0.2", 0, `,"user":"a"`)), times(3, event("10.0.0.2", 0, `,"user":"b"`))))
	o.Proposed = sourceOf("new.yaml", "deny: [10.0.0.3]\nrules: [{name: per-user, key: user, limit: 3/min}]")
	got := mustRun(t, o)
	c := got.Comparison
	if lists := fmt.Sprint(c.RefusedMore.Top, c.RefusedLess.Top, names(*c.Rules[0].RefusedMore)); lists != "[{10.0.0.1 {6 3 3 0} 1}] [{10.0.0.2 {9 5 4 0} 3}] [a worse]" {
		t.Errorf("refused more, less, and keys refused more: %s", lists)
	}
	text := strings.Join(strings.Fields(allOutput(t, o)), " ")
	for _, want := range []string{"2 clients would fare worse", "10.0.0.1 6 1 3", "10.0.0.2 9 4 3", "Over time under new.yaml", "(deny list) – 4 0 4"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from %.2000s", want, text)
		}
	}
}

func TestStrayDatesStayOutOfTheChart(t *testing.T) {
	lines := generate(6, 500, 20)
	want := replay(t, fivePerMinute, lines...).Timeline
	got := replay(t, fivePerMinute, append(lines, common("192.0.2.1", time.Unix(1, 0).UTC(), "/"), common("192.0.2.1", start.AddDate(9, 0, 0), "/"))...)
	if want.Strays = 2; got.Requests != 502 || !reflect.DeepEqual(got.Timeline, want) {
		t.Errorf("%d requests, and the timeline %+v", got.Requests, got.Timeline)
	}
}

func TestTheChartsLabelsAreRoundTimes(t *testing.T) {
	text := allOutput(t, optionsFor(fivePerMinute, []string{event("10.0.0.1", 31*60_000, ""), event("10.0.0.1", 8*3_600_000, "")}))
	if want := "10:00 12:00 14:00 16:00 time in UTC, from Mon 2025-03-03 09:30"; !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
		t.Errorf("got %.1500s", text)
	}
}

func TestALongTimelineLosesNothing(t *testing.T) {
	var a arrivals
	for second := range 3 * 24 * 3600 {
		a.count(start.UnixNano()+int64(second)*1e9, arrived)
	}
	got := a.timeline()
	if len(a.slices) > maxSlices || len(got.Steps) != 72 || slices.ContainsFunc(got.Steps, func(c Counts) bool { return c.Requests != 3600 }) {
		t.Errorf("%d slices gave %+v", len(a.slices), got)
	}
}

func TestWarnings(t *testing.T) {
	seconds, millis := common("10.0.0.1", start, "/?a=1"), event("10.0.0.1", 1, `,"duration":20`)
	for _, c := range []struct{ rule, line, want string }{
		{"limit: 100/min, key: [ip, query.a, header.User-Agent], match: {method: GET, path: /**}", seconds, ""},
		{"limit: 10/s, algorithm: fixed-window", seconds, ""},
		{"limit: 10/s, concurrency: 2", millis, ""},
		{"limit: 10/s", seconds, "too coarse"},
		{"limit: 6000/min, burst: 10", seconds, "refills its burst in 100 ms"},
		{"limit: 5/100ms, algorithm: fixed-window", seconds, "window of 100 ms"},
		{"concurrency: 2", seconds + " 0.020", "too coarse"},
		{"concurrency: 2", seconds, "needs durations"},
		{"limit: 5/min, key: header.x-api-key", seconds, "needs header.X-Api-Key, which the log lacks, so requests were counted by address"},
		{"limit: 5/min, key: query.b", seconds, "needs query.b"},
		{"limit: 5/min, match: {host: a.example}", seconds, "needs host, which the log lacks, so that condition never held"},
		{"limit: 5/min, cost: tokens", seconds, "charged nothing"},
		{"limit: 5/min, key: ip", event("", 0, `,"path":"/"`), "shared one key"},
		{"limit: 5/min, key: ip", "192.0.2.1 " + seconds, "list the proxies under trusted_proxies"},
		{"breaker: true", seconds, "has a breaker, which is not replayed"},
		{"limit: 5/min, adaptive: true", millis, "adapts to latency"},
		{"limit: 5/min, cost: bytes", seconds, "can never fit"},
	} {
		got := strings.Join(replay(t, "rules: [{name: r, "+c.rule+"}]", c.line).Warnings, "\n")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", c.rule, got, c.want)
		}
	}
}

func TestWhatIsNotReplayedIsSaidBeforeTheTables(t *testing.T) {
	o := optionsFor(fivePerMinute, []string{event("10.0.0.1", 1, `,"duration":20,"path":"/"`)})
	o.Proposed = sourceOf("new.yaml", "priorities: {high: {path: /pay}}\nrules: [{name: r, concurrency: 2, queue: {size: 5}, breaker: true}]")
	notes := strings.Join(mustRun(t, o).Page().Sections[0].Notes, "\n")
	if strings.Contains(notes, "priorities") || !strings.Contains(notes, `Rule "r" has a breaker`) {
		t.Errorf("the first section says %q", notes)
	}
}

func TestSlipsInTheCommandAreNoted(t *testing.T) {
	lines := []string{event("10.0.0.1", 0, `,"real_ip":"192.0.2.1"`)}
	o := optionsFor(fivePerMinute, lines)
	o.Logs = append(o.Logs, logOf("b.log", lines), logOf("./a.log", lines))
	for _, text := range []string{"ip=real_ip", "time=nowhere"} {
		field, err := accesslog.ParseField(text)
		if err != nil {
			t.Fatal(err)
		}
		o.Fields = append(o.Fields, field)
	}
	got := mustRun(t, o).Warnings
	if len(got) != 2 || !strings.HasPrefix(got[0], "a.log is named more") || !strings.HasPrefix(got[1], "--field time=nowhere") {
		t.Errorf("got %q", got)
	}
}

func TestFailures(t *testing.T) {
	good := optionsFor(fivePerMinute, generate(4, runRequests, 10))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ended, good); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	silent, _ := io.Pipe()
	waiting := good
	waiting.Logs = []Log{{Name: "pipe", Open: func() (io.ReadCloser, error) { return silent, nil }}}
	soon, stop := context.WithTimeout(t.Context(), time.Millisecond)
	defer stop()
	if _, err := Run(soon, waiting); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("cancelled while waiting for input: %v", err)
	}
	oneBad := good
	oneBad.Logs = []Log{logOf("good.log", []string{common("::1", start, "/")}), logOf("error.log", []string{"2025/03/03 09:00:00 [error] 7#7: open() failed"})}
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing)
	t.Setenv("TMP", missing)
	for want, o := range map[string]Options{
		"no request in a.log":            optionsFor(fivePerMinute, nil),
		"error.log has no readable line": oneBad,
		"TMPDIR":                         good,
	} {
		if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
