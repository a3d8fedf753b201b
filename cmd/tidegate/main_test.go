package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidegate/tidegate/internal/testkit/e2e"
)

func wantFailure(t *testing.T, cause string, args ...string) e2e.Result {
	t.Helper()
	res := e2e.Run(t, args...)
	if res.ExitCode != 1 || !strings.Contains(res.Stderr, cause) {
		t.Errorf("tidegate %q: exit code %d, want 1 and %q in:\n%s", args, res.ExitCode, cause, res.Stderr)
	}
	return res
}

func TestMistakesAreExplained(t *testing.T) {
	t.Parallel()
	taken := e2e.Start(t, "serve", "--limit", "1/s").Addr("api")
	for command, cause := range map[string]string{
		"serv":                                              "Did you mean this?",
		"serve":                                             "give --config FILE",
		"serve --limt 1/s":                                  "tidegate serve --help",
		"serve --limit lots":                                "lots",
		"serve --limit 1/s --config a.yaml":                 "not both",
		"serve --config missing.yaml":                       "missing.yaml",
		"serve --limit 1/s --tls-cert a.pem":                "go together",
		"serve --limit 1/s --listen " + taken:               "api listener",
		"serve --limit 1/s --log-format xml":                "text or json",
		"TIDEGATE_MAX_KEYS=many serve":                      "TIDEGATE_MAX_KEYS",
		"proxy --limit 1/s":                                 "--upstream",
		"proxy --limit 1/s --upstream ftp://a":              "not a URL",
		"proxy --limit 1/s --upstream a/app":                "keep their own path",
		"serve --confg a.yaml":                              "did you mean --config?",
		"serve a.yaml":                                      "--config rules.yaml",
		"serve -config a.yaml":                              "--config rules.yaml",
		"serve --limit 1/s --listen 8080":                   "write 127.0.0.1:8080",
		"serve --limit 1/s --admin-listen http://localhost": `--admin-listen "http://localhost" is not`,
		"serve --limit 1/s --max-keys 0":                    "at least 1",
		"admin stats":                                       `did you mean "status"?`,
		"admin override set acme 5/s":                       "--rule NAME",
		"admin show --rule spend":                           `give "" and --rule NAME`,
		"admin ban acme 1h":                                 `"1h" is one argument too many`,
		"validate":                                          "nothing to check",
	} {
		wantFailure(t, cause, strings.Fields(command)...)
	}
	if res := wantFailure(t, "--upstream", "proxy", "--limit", "1/s", "--upstream", "http://ada:hunter2@localhost"); strings.Contains(res.Stderr, "hunter2") {
		t.Errorf("the password was printed: %s", res.Stderr)
	}
}

func TestAdminTellsTheProxysPortFromItsOwn(t *testing.T) {
	t.Parallel()
	rules := e2e.File(t, "attributes: {tenant: {from: header.X-Tenant, required: true}}\nrules: [{name: a, key: tenant, limit: 1/s}]")
	p := e2e.Start(t, "proxy", "--upstream", "http://127.0.0.1:1", "--config", rules)
	wantFailure(t, "answered 401, and not as Tidegate's --admin-listen would", "admin", "usage", "--admin", p.Addr("proxy"))
}

func TestValidate(t *testing.T) {
	t.Parallel()
	good := e2e.File(t, "\ufeffrules:\r\n  - name: a\r\n    limit: 1/s\r\n")
	if res := e2e.Run(t, "validate", "--config", good); res.ExitCode != 0 || res.Stdout != good+": ok, 1 rule\n" {
		t.Errorf("got %+v", res)
	}
	bad := e2e.File(t, "rules:\n  - name: a\n    limt: 1/s\n")
	wantText(t, wantFailure(t, bad+":3:", "validate", bad, good).Stderr, `"limit"`)
}

func TestOnlyTheProxyRunsAWaitingRoom(t *testing.T) {
	t.Parallel()
	file := e2e.File(t, "rules: [{name: sale, limit: 9/s, waiting_room: true}]")
	wantText(t, e2e.Run(t, "validate", file).Stdout, `rule "sale" has a waiting room`)
	wantFailure(t, "run the rule with tidegate proxy", "serve", "--config", file, "--state", "off", "--listen", "127.0.0.1:0")
}

func TestValidateListsWhatCallersMustSupply(t *testing.T) {
	t.Parallel()
	file := e2e.File(t, "allow: {role: staff}\nrules: [{name: a, match: {user: '*', path_prefix: /a}, key: [ip, user], limit: 9/s, cost: tokens}]")
	wantText(t, e2e.Run(t, "validate", file).Stdout, "callers must supply: path_prefix, role, tokens (a cost), user\n")
}

func TestASlipInAVariableIsLogged(t *testing.T) {
	t.Parallel()
	p := e2e.Start(t, "TIDEGATE_STOER=redis://:hunter2@a", "TIDEGATE_ADMIN=a:1", "TIDEGATE_PORT_8080_TCP=a", "TIDEGATE_SERVICE_HOST=a", "serve", "--limit", "1/s")
	wantText(t, p.Log(), "variable=TIDEGATE_STOER", "rules=1 store=disk")
	wantNoText(t, p.Log(), "hunter2", "TIDEGATE_ADMIN", "TIDEGATE_PORT", "TIDEGATE_SERVICE")
}

func TestVersion(t *testing.T) {
	t.Parallel()
	for _, arg := range []string{"version", "--version"} {
		if res := e2e.Run(t, arg); res.ExitCode != 0 || len(strings.Fields(res.Stdout)) < 2 {
			t.Errorf("%s: %+v", arg, res)
		}
	}
}

func TestAFlagWinsOverItsVariable(t *testing.T) {
	t.Parallel()
	p := e2e.Start(t, "TIDEGATE_LIMIT=1/day", "TIDEGATE_CONFIG=missing.yaml", "TIDEGATE_X_RATELIMIT_HEADERS=true", "TIDEGATE_HELP=true", "serve", "--limit", "7/day")
	res := askCheck(t, p, askForClient)
	wantStatus(t, res, http.StatusOK)
	if got := res.Header.Get("X-RateLimit-Limit"); got != "7" {
		t.Errorf("the limit is %q", got)
	}
}

func TestHelpNamesEveryVariableOnce(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if strings.Count(flag.Usage, "[$TIDEGATE_") != 1 {
				t.Errorf("%s --%s: %s", cmd.CommandPath(), flag.Name, flag.Usage)
			}
		})
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(newRootCommand())
}
