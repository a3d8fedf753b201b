package ruletest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/internal/decide/rules"
)

// output runs cases against rules, beside a table of customers, and returns the report or the error.
func output(t *testing.T, rules, cases string) string {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"rules.yaml": rules, "cases.yaml": cases, "customers.csv": "key,tenant,since\nk1,acme,2025-03-15\n"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	result, err := Run(t.Context(), "cases.yaml", "rules.yaml")
	if err != nil {
		return err.Error()
	}
	var out strings.Builder
	if err := result.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

const login = `deny: [198.51.100.9]
rules:
  - {name: login, match: {path: /login}, key: ip, limit: 5/min, refund_on: 303}
  - {name: users, match: {user: "*"}, key: user, limit: 9/min}`

const modelBudget = `
tables: {customers: {file: customers.csv, by: header.X-Api-Key}}
attributes: {team: {from: customers.tenant, required: true}}
llm: {key: {env: TIDEGATE_NO_SUCH_KEY}, prices: {small: {input: 1, output: 1000}}}
rules: [{name: spend, key: [team, model], limit: $1/day}]`

const modelCall = `{path: /v1/chat/completions, headers: {Authorization: Bearer k1}, body: {model: small, max_tokens: 500, messages: []}}`

func TestCasesThatPass(t *testing.T) {
	for name, c := range map[string][2]string{
		"a prompt with more bytes than its limit": {"llm:\nrules: [{name: r, limit: 1000/day, cost: tokens}]", `
- {request: {path: /v1/embeddings, body: {model: m, input: ` + strings.Repeat("tide ", 300) + `}}, expect: 200}
- {request: {path: /v1/responses, body: {model: m, input: ` + strings.Repeat("3f", 600) + `}}, expect: 429, rule: r}`},
		"repeats and pauses": {login, `
- {request: {ip: 192.0.2.1, path: /login}, times: 5, expect: 200}
- {request: {ip: 192.0.2.1, path: /login}, expect: 429, rule: login, retry_after: 12s, remaining: 0}
- {request: {ip: 192.0.2.2, path: /login}, expect: 200, rule: login, remaining: 4}
- pause: 12s
- {request: {path: /login}, times: 100, every: 12s, expect: 200}
- {request: {path: /login}, expect: 429}
- {request: {ip: 198.51.100.9}, expect: 403}
---
- {request: {path: /login}, response: 303, times: 50, expect: 200}
- {request: {user: ann, cost: 9}, expect: 200}
- {request: {attributes: {user: ann}}, expect: 429}
- {request: {user: bob, cost: 10}, expect: 400}`},
		"slots and queues": {"rules: [{name: r, concurrency: 2, queue: {size: 1, wait: 5s}, fallback: {handler: busy}}]", `
- {request: {}, response: {takes: 1s}, times: 2, expect: 200, delay: 0}
- {request: {}, expect: 200, delay: 1s}
- {request: {}, expect: 503, rule: r}
- {pause: 1s, request: {}, expect: 200, delay: 0}`},
		"a paced rate": {"rules: [{name: r, limit: 2/s, algorithm: leaky-bucket}]", `
- {request: {}, expect: 200}
- {request: {}, expect: 200, delay: 500ms}`},
		"claims with no provider": {`jwt: {issuer: "https://id.invalid", audience: shop}
attributes: {org: {from: jwt.org, required: true}}
rules: [{name: r, key: org, limit: 1/min}]`, `
- {request: {jwt.org: acme}, expect: 200}
- {request: {jwt.org: acme}, expect: 429}
- {request: {header.Authorization: Bearer a.b.c}, expect: 401}`},
		"a customer's own month": {`tables: {customers: {file: customers.csv, by: header.X-Api-Key}}
rules: [{name: r, key: customers.tenant, limit: 1/month, renews: customers.since}]`, `
- {at: 2026-01-31, request: &k1 {headers: {X-Api-Key: k1}}, expect: 200}
- {at: 2026-02-14 23:59, request: *k1, expect: 429, retry_after: 1min}
- {pause: 1min, request: *k1, expect: 200}`},
		"pauses by the calendar": {"rules: [{name: r, limit: 1/month}]", `
- {request: {}, expect: 200}
- {pause: 1 month, request: {}, expect: 200}
- {at: 2025-01-31, request: {}, expect: 200}
- {pause: 1 month, request: {}, expect: 200}
- {request: {}, expect: 429, retry_after: 24h}
- {pause: 1 year, request: {}, expect: 200}
- {request: {}, expect: 429, retry_after: 24h}`},
		"bodies": {"rules: [{name: r, key: body.name, limit: 1/min}]", `
- {request: {body: {name: ann}}, expect: 200}
- {request: {body: name=ann}, expect: 429}
- {request: {body: name=bob}, expect: 200}`},
		"named costs": {"rules: [{name: r, limit: $1/day}]", `
- {request: {costs: {usd: $0.75}}, expect: 200, rule: r, remaining: $0.25}
- {request: {costs: {usd: 0.26}}, expect: 429}`},
		"cookies": {"rules: [{name: r, match: {cookie.s: '*'}, key: cookie.s, limit: 1/min}]", `
- {request: {browser: ann}, response: {headers: {Set-Cookie: s=1}}, times: 2, expect: 200}
- {request: {browser: bob}, times: 2, expect: 200}
- {request: {browser: ann}, expect: 429}`},
		"a model's usage": {modelBudget, `
- {request: &call ` + modelCall + `, response: {body: {usage: {prompt_tokens: 0, completion_tokens: 100}}}, times: 5, expect: 200}
- {request: *call, expect: 429, rule: spend}
- {request: {path: /v1/chat/completions, body: {model: small}}, expect: 401}`},
	} {
		t.Run(name, func(t *testing.T) {
			if got := output(t, c[0], c[1]); !strings.HasPrefix(got, "cases.yaml: ok") {
				t.Error(got)
			}
		})
	}
}

func TestAFailureNamesItsLineAndExplainsTheDecision(t *testing.T) {
	const want = `cases.yaml:2: guesses: expected 200, got 429 from login
    GET /login from 192.0.2.1 at 2024-01-01 00:00:01 UTC, request 6 of 8
    login (line 3): matches path is /login
      refused (limited), key "192.0.2.1", cost 1, 0 left of 5/min, retry after 12s
    2 more of this case's requests failed

cases.yaml: 1 of 2 cases failed
`
	got := output(t, login, "- pause: 1s\n- {name: guesses, request: {path: /login}, times: 8, expect: 200}\n- {request: {}, expect: 200}")
	if got != want {
		t.Errorf("got:\n%s", got)
	}
	got = output(t, "rules: [{name: a, match: {path: /a}, limit: 1/s}, {name: b, limit: 1/s, plans: {pro: 5/s}}]", "- {request: {plan: pro}, expect: 429}")
	if !strings.Contains(got, "a (line 1): applies only if path is /a") || !strings.Contains(got, `allowed, plan "pro", cost 1, 4 left`) {
		t.Errorf("got:\n%s", got)
	}
	if got := output(t, modelBudget, "- {request: "+modelCall+", expect: 429}"); !strings.Contains(got, `allowed, key "acme|small", cost $0.50`) {
		t.Errorf("got:\n%s", got)
	}
}

func TestFailuresAndFaults(t *testing.T) {
	for cases, want := range map[string]string{
		"- {request: {}, expect: 429}":                                        "cases.yaml:1: expected 429, got 200",
		"- {request: {}, expect: 200, rule: login}":                           "expected login to apply",
		"- {request: {ip: 198.51.100.9}, expect: 403, rule: login}":           "got it from the deny list",
		"- {request: {path: /login}, expect: 200, rule: login, remaining: 5}": "expected 5 remaining, got 4",
		"- {request: {}, expect: 200, retry_after: 1s}":                       "retry after 1s, got 0s",
		"- {request: {}, expect: 200, delay: 1s}":                             "delay of 1s, got 0s",
		"- {request: {user: a, cost: 10}, expect: 200}":                       "can never fit",
		`- {name: "\e[2J", request: {}, expect: 429}`:                         `\x1b[2J`,

		"":                                     "has no case",
		"- pause: 1s":                          "has no case",
		login:                                  "looks like a rules file",
		"- {request: {}}":                      "needs the status to expect",
		"- {expect: 200}":                      "needs a request",
		"\n- {request: {}, expct: 200}":        `cases.yaml:2: unknown field "expct" in a case; did you mean "expect"?`,
		"- {request: {usr: a}, expect: 200}":   `did you mean "user"?`,
		"- {request: {times: 2}, expect: 200}": "goes beside the request",
		"- {request: {ip: me}, expect: 200}":   "not an address",
		"- {request: {path: a}, expect: 200}":  "not a path",
		"- {request: {}, expect: 303}":         "response: 303",
		"- wait: 1s":                           "write pause",
		"- pause: 200y":                        "would pass the year",
		"- at: 2026-02-01\n- at: 2026-01-01":   "cannot go back",

		"- {request: {}, expect: 200, rule: logn}":                                 `did you mean "login"?`,
		"- {request: {}, expect: 200, remaining: 1}":                               "needs the rule",
		"- {request: {}, expect: 200, times: 0}":                                   "not between 1 and",
		"- {request: {}, expect: 200, times: 2000k}\n- {request: {}, expect: 200}": "cases.yaml:2: the file sends more than",
	} {
		if got := output(t, login, cases); !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s\nwant %s", cases, got, want)
		}
	}
}

func TestEveryExampleHasCasesThatPass(t *testing.T) {
	files, _ := filepath.Glob("../../../examples/*/rules.yaml")
	for _, file := range append(files, "../../../examples/rules.yaml") {
		result, err := Run(t.Context(), filepath.Join(filepath.Dir(file), "cases.yaml"), file)
		if err != nil {
			t.Error(err)
		} else if result.Failures != nil {
			t.Fail()
			_ = result.WriteText(t.Output())
		}
	}
}

func FuzzParse(f *testing.F) {
	file, err := rules.Parse("rules.yaml", []byte(login))
	if err != nil {
		f.Fatal(err)
	}
	f.Add("- {at: 2026-01-31, request: " + modelCall + ", times: 2, every: 1s, response: 303, expect: 429, rule: login, remaining: 0}")
	f.Fuzz(func(t *testing.T, text string) {
		scenarios, err := parse("cases.yaml", []byte(text), file)
		for i := 0; err == nil && i < len(scenarios); i++ {
			for _, c := range scenarios[i] {
				if c.expect.status == 0 || c.times < 1 || c.at.After(endOfTime) || c.request.toHTTP(t.Context()).URL.Path == "" {
					t.Errorf("accepted %+v", c)
				}
			}
		}
	})
}
