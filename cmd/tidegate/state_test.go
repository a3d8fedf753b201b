package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/internal/testkit/e2e"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

const quotaRules = "rules: [{name: quota, key: [tenant], limit: 2/1000h}]"

func TestStateOutlastsARestartWithNoFlag(t *testing.T) {
	t.Parallel()
	home, rules := t.TempDir(), e2e.File(t, quotaRules)
	start := func(args ...string) *e2e.Process {
		return e2e.Start(t, append([]string{"STATE_DIRECTORY=", "XDG_STATE_HOME=" + home, "serve", "--admin-listen", e2e.AnyPort}, args...)...)
	}
	p := start("--config", rules)
	wantText(t, p.Log(), filepath.Join(home, "tidegate", "rules-"))
	wantStatuses(t, p, asTenant("spent"), 200, 200, 429)
	p.Stop()

	p = start("--config", rules)
	runAdmin(t, p, "ban", "banned", "--rule", "quota", "--for", "1h")
	runAdmin(t, p, "override", "set", "favoured", "3/1000h", "--rule", "quota")
	p.Kill()

	p = start("--config", rules)
	wantStatuses(t, p, asTenant("spent"), 429)
	wantStatuses(t, p, asTenant("banned"), 429)
	wantStatuses(t, p, asTenant("favoured"), 200, 200, 200, 429)
	if strings.Contains(p.Log(), "start fresh") {
		t.Errorf("a restart warns of lost state: %s", p.Log())
	}
	moved := start("--config", e2e.File(t, quotaRules))
	wantText(t, moved.Log(), "give the old directory as --state", "others="+filepath.Join(home, "tidegate", "rules-"))
	wantStatuses(t, moved, asTenant("spent"), 200)
	wantStatuses(t, start("--config", rules, "--state", "off"), asTenant("spent"), 200)
}

func TestAFailedStartLeavesTheWarningForTheNext(t *testing.T) {
	t.Parallel()
	home, taken := "STATE_DIRECTORY="+t.TempDir(), e2e.Start(t, "serve", "--limit", "1/s").Addr("api")
	rules, moved := e2e.File(t, quotaRules), e2e.File(t, quotaRules)
	failToStart := func(rules string) {
		wantFailure(t, "admin listener", home, "serve", "--config", rules, "--admin-listen", taken)
	}
	failToStart(moved)
	p := e2e.Start(t, home, "serve", "--config", rules)
	wantNoText(t, p.Log(), "start fresh")
	wantStatuses(t, p, asTenant("spent"), 200, 200)
	wantFailure(t, "is already running with --listen", home, "serve", "--config", rules)
	p.Stop()

	failToStart(moved)
	wantText(t, e2e.Start(t, home, "serve", "--config", moved).Log(), "give the old directory as --state")
	failToStart(rules)
	wantStatuses(t, e2e.Start(t, home, "serve", "--config", rules), asTenant("spent"), 429)
}

func TestOpeningAServerToOtherMachinesKeepsItsState(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", t.TempDir())
	dirFor := func(addr string) string {
		dir, err := (&nodeFlags{config: "rules.yaml", listen: addr}).defaultStateDir()
		if err != nil {
			t.Fatal(err)
		}
		return dir
	}
	for addr, want := range map[string]bool{
		":8080": true, "0.0.0.0:8080": true, "[::]:8080": true, "localhost:8080": true,
		":8081": false, "10.0.0.1:8080": false, "[::1]:8080": false, // these can run beside it
	} {
		if same := dirFor(addr) == dirFor("127.0.0.1:8080"); same != want {
			t.Errorf("%s has the directory of 127.0.0.1:8080: %v, want %v", addr, same, want)
		}
	}
}

func TestAStateDirectoryThatCannotBeUsedIsExplained(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	serve := []string{"serve", "--limit", "1/s", "--state", dir}
	p := e2e.Start(t, serve...)
	wantFailure(t, dir+": another process is using it", serve...)
	p.Stop()
	if err := os.Truncate(filepath.Join(dir, "state.db"), 5000); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, "its file is damaged", serve...)
	wantFailure(t, "it cannot be written", "serve", "--limit", "1/s", "--state", e2e.File(t, ""))
}

func TestAReadOnlyRootStopsOnlyWhatWouldLoseState(t *testing.T) {
	t.Parallel()
	readOnly := "STATE_DIRECTORY=" + e2e.File(t, "") // not even root can make a directory in a file
	wantText(t, e2e.Start(t, readOnly, "serve", "--limit", "1/min").Log(), "no state directory", "store=memory")
	e2e.Start(t, readOnly, "serve", "--limit", "1/month", "--state", "off")
	e2e.Start(t, readOnly, "serve", "--limit", "1/month", "--store", redistest.Start(t).URL()+"?prefix=shop")
	for _, rule := range []string{"limit: 1/month", "limit: 1/s, plans: {pro: 9/hour}", "limit: 1/s, ban: {for: 1h}"} {
		wantFailure(t, `rule "r" has usage or bans to keep`, readOnly, "serve", "--config", e2e.File(t, "rules: [{name: r, key: [ip], "+rule+"}]"))
	}
}
