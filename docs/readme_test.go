package docs

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidegate/tidegate/internal/testkit/e2e"
)

// fromReadme returns what the groups of a pattern match in the README.
func fromReadme(t *testing.T, pattern string) []string {
	t.Helper()
	parts := regexp.MustCompile("(?s)" + pattern).FindStringSubmatch(files(t, ".md")[filepath.Join("..", "README.md")])
	if parts == nil {
		t.Fatalf("the README has nothing like %s", pattern)
	}
	return parts[1:]
}

// startProxy puts a rules file in front of a service that answers as a model's provider does.
func startProxy(t *testing.T, rulesFile string) *e2e.Process {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"usage": {"prompt_tokens": 20, "completion_tokens": 1000}}`)
	}))
	t.Cleanup(service.Close)
	return e2e.Start(t, "proxy", "--upstream", service.URL, "--config", rulesFile, "--admin-listen", e2e.AnyPort)
}

func wantExport(t *testing.T, proxy *e2e.Process, row string) {
	t.Helper()
	if export := e2e.Run(t, "admin", "usage", "--admin", proxy.Addr("admin"), "--csv"); !regexp.MustCompile(row).MatchString(export.Stdout) {
		t.Errorf("no row like %s in %+v", row, export)
	}
}

func TestReadmeLimitsByCustomer(t *testing.T) {
	parts := fromReadme(t, "Limit by customer.*?header `(.*?)`.*?such as `(.*?)`.*?```yaml\n(.*?)```.*?-H '(.*?)'")
	rulesFile := e2e.File(t, parts[2])
	if err := os.WriteFile(filepath.Join(filepath.Dir(rulesFile), "customers.csv"), []byte(parts[0]+"\n"+parts[1]), 0o600); err != nil {
		t.Fatal(err)
	}
	proxy := startProxy(t, rulesFile)
	if customer, stranger := e2e.Get(t, proxy.URL("proxy"), parts[3]), e2e.Get(t, proxy.URL("proxy")); customer.Status != 200 || stranger.Status != 401 {
		t.Errorf("the customer got %d and a stranger %d", customer.Status, stranger.Status)
	}
	wantExport(t, proxy, `monthly,acme,.*,100000,1,0`)
}

func TestReadmeCapsAModelBudget(t *testing.T) {
	proxy := startProxy(t, e2e.File(t, fromReadme(t, "Cap a model budget.*?```yaml\n(.*?)```")[0]))
	for call, want := range map[string]int{
		`"model": "gpt-4o-mini", "max_tokens": 1000`:     200,
		`"model": "gpt-4o-mini", "max_tokens": 90000000`: 429, // $54
		`"model": "unpriced", "max_tokens": 1000`:        400,
	} {
		if res := e2e.Do(t, "POST", proxy.URL("proxy")+"/v1/chat/completions", `{"messages": [], `+call+`}`); res.Status != want {
			t.Errorf("%s: status %d, want %d", call, res.Status, want)
		}
	}
	wantExport(t, proxy, `spend,.*,0\.000603,`)
}

// The README's request, sent as often as its loop sends it, must reach the limit.
func TestQuickStartReachesA429(t *testing.T) {
	parts := fromReadme(t, `serve --limit (\S+).*?for i in ([\d ]+);.*?localhost:8080(\S+) -d '(.*?)'`)
	server := e2e.Start(t, "serve", "--limit", parts[0])
	var statuses []int
	for range strings.Fields(parts[1]) {
		statuses = append(statuses, e2e.Do(t, "POST", server.URL("api")+parts[2], parts[3]).Status)
	}
	if statuses[0] != 200 || statuses[len(statuses)-1] != 429 {
		t.Errorf("statuses %v, want 200 first and 429 last", statuses)
	}
}
