// Package stale keeps the last good response to a URL, to serve when a request is refused.
//
// It cannot recognise every kind of login, so it keeps only what the application has declared
// fit for anyone: a GET's 200 that is marked public and sets no cookie.
package stale

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"
)

const (
	// DefaultBytes is the usual size of a cache.
	DefaultBytes = 64 << 20
	maxBodyBytes = 1 << 20
	// overhead is about what the map and a header's line cost beyond their text.
	entryOverhead, lineOverhead = 512, 64
)

// Cache is a bounded set of responses. It is safe for concurrent use, and has nothing to close.
type Cache struct{ entries *otter.Cache[key, *response] }

// key finds a response in two steps. Without a variant it finds the URL's latest response,
// whose Vary says which of the request's headers make up the variant.
type key struct {
	url, variant string
	edition      uint64
}

type response struct {
	vary []string
	// edition leads to the URL's variants, so that removing this entry removes them all for good.
	edition uint64

	header http.Header // nil if the entry only gives the above
	added  []string    // the headers whose values go after those of outer middleware
	body   []byte
	born   time.Time
	maxAge time.Duration // the age at which the application forbids its use
}

// NewCache returns a cache that holds about so many bytes.
func NewCache(bytes int64) *Cache {
	return &Cache{otter.Must(&otter.Options[key, *response]{MaximumWeight: uint64(bytes), Weigher: weigh})}
}

func weigh(k key, r *response) uint32 {
	n := entryOverhead + len(k.url) + len(k.variant) + cap(r.body) + lineOverhead*(len(r.vary)+len(r.added))
	for name, values := range r.header {
		for _, value := range values {
			n += lineOverhead + len(name) + len(value)
		}
	}
	return uint32(n)
}

// Serve answers r with its last good response, if there is one no older than maxAge.
func (c *Cache) Serve(w http.ResponseWriter, r *http.Request, maxAge time.Duration) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	url := urlOf(r)
	res, ok := c.entries.GetIfPresent(key{url: url})
	if ok && res.header == nil {
		res, ok = c.entries.GetIfPresent(key{url, variant(res.vary, r.Header), res.edition})
	}
	if !ok || time.Since(res.born) > min(maxAge, res.maxAge) {
		return false
	}
	h := w.Header()
	for name, values := range res.header.Clone() {
		if slices.Contains(res.added, name) {
			values = slices.Concat(h[name], values)
		}
		h[name] = values
	}
	h.Set("Age", strconv.Itoa(int(time.Since(res.born).Seconds())))
	h.Add("Cache-Status", "tidegate; hit; detail=stale")
	h.Set("Content-Length", strconv.Itoa(len(res.body)))
	w.WriteHeader(http.StatusOK)
	_, _ = w.Write(res.body) // A client that has gone needs no answer.
	return true
}

func (c *Cache) store(url string, request http.Header, res *response) {
	if len(res.vary) > 0 {
		edition := rand.Uint64()
		if latest, ok := c.entries.GetIfPresent(key{url: url}); ok && latest.header == nil {
			edition = latest.edition
		}
		c.entries.Set(key{url, variant(res.vary, request), edition}, res)
		res = &response{vary: res.vary, edition: edition}
	}
	c.entries.Set(key{url: url}, res)
}

func urlOf(r *http.Request) string {
	scheme := "http "
	if r.TLS != nil {
		scheme = "https "
	}
	// Behind a load balancer these are the scheme and host that the application sees.
	forwarded := variant([]string{"X-Forwarded-Proto", "X-Forwarded-Host"}, r.Header)
	return forwarded + scheme + strings.ToLower(r.Host) + " " + r.URL.RequestURI()
}

// variant spells out the named headers, with separators that no header can hold.
func variant(names []string, h http.Header) string {
	var text strings.Builder
	for _, name := range names {
		text.WriteString(name)
		for _, value := range h[name] {
			text.WriteByte('\r')
			text.WriteString(value)
		}
		text.WriteByte('\n')
	}
	return text.String()
}
