//go:build unix

package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidegate/tidegate/internal/testkit/e2e"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// customer has one request in flight at a time.
type customer struct {
	key      string
	admitted atomic.Int64
}

// load sends requests until the server is gone.
func (c *customer) load(t *testing.T, url string) {
	client := &http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	for {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		req.Header.Set("X-Api-Key", c.key)
		res, err := client.Do(req)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, res.Body)
		if _ = res.Body.Close(); res.StatusCode == http.StatusOK {
			c.admitted.Add(1)
		}
	}
}

func TestAKillUnderLoadLosesNoUsage(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"disk", "Redis", "Redis that hangs"} {
		t.Run(where, func(t *testing.T) {
			upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			defer upstream.Close()
			state, config := t.TempDir(), e2e.File(t, "rules: [{name: monthly, key: [header.X-Api-Key], limit: 1000000000/month, usage: true}]")
			args := []string{"proxy", "--upstream", upstream.URL, "--config", config, "--state", state, "--admin-listen", e2e.AnyPort}
			var redis *redistest.Server
			if where != "disk" {
				redis = redistest.Start(t)
				args = append(args, "--store", redis.URL()+"?prefix=shop")
			}
			customers := make([]customer, 8)
			for i := range customers {
				customers[i].key = fmt.Sprint("top-secret-", i)
			}
			const kills = 3
			for kill := range int64(kills) {
				p := e2e.Start(t, args...)
				var loading sync.WaitGroup
				for i := range customers {
					loading.Go(func() { customers[i].load(t, p.URL("proxy")) })
				}
				await := func(requests int64) {
					enough := customers[0].admitted.Load() + requests
					e2e.Eventually(t, "requests are admitted", func() bool { return customers[0].admitted.Load() >= enough })
				}
				if await(20 + 100*kill); where == "Redis that hangs" {
					redis.Freeze()
					await(50)
				}
				p.Kill()
				if loading.Wait(); where == "Redis that hangs" {
					redis.Thaw()
				}
				journals, _ := filepath.Glob(filepath.Join(state, "*.journal"))
				for _, path := range journals {
					if data, _ := os.ReadFile(path); strings.Contains(string(data), "top-secret") {
						t.Errorf("a credential is readable in %q", data)
					}
				}
			}

			p := e2e.Start(t, args...)
			var used map[string]int
			e2e.Eventually(t, "the export works", func() bool { used = exported(t, p); return used != nil })
			for i := range customers {
				c := &customers[i]
				if got, least := int64(used[fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(c.key)))]), c.admitted.Load(); got < least || got > least+kills {
					t.Errorf("exported %d for a customer that saw %d admitted, and had %d in flight", got, least, kills)
				}
			}
		})
	}
}
