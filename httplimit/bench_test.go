package httplimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/httplimit"
)

type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

// BenchmarkMiddleware is for profiling. The comparison with httprate is in bench/http.
func BenchmarkMiddleware(b *testing.B) {
	peers := make([]string, 10_000)
	for i := range peers {
		peers[i] = fmt.Sprintf("10.0.%d.%d:50000", i>>8, i&255)
	}
	for name, count := range map[string]int64{"admitting": 1e9, "refusing": 1} {
		for kind, limit := range map[string]func(http.Handler) http.Handler{
			"limiter": httplimit.New(newLimiter(b, tidegate.Limit{Count: count, Per: time.Hour})),
			"policy":  fromRules(b, fmt.Sprintf("rules: [{name: per-client, key: [ip], limit: %d/hour}]", count)),
		} {
			b.Run(kind+"/"+name, func(b *testing.B) {
				h, w, r := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), discard{}, httptest.NewRequest(http.MethodGet, "/orders/7", nil)
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					clear(w)
					r.RemoteAddr = peers[i%len(peers)]
					h.ServeHTTP(w, r)
				}
			})
		}
	}
}
