package attr

import (
	"net/http"
	"net/netip"
	"path"
	"strings"
	"testing"
)

func FuzzNormalPath(f *testing.F) {
	for _, seed := range []string{"/a/b", "/A//b/", "/a/%2e%2E/b;x", `a\b`, "/%", "/%4", "/.well-known/x", "http://h/a", "/\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, p string) {
		resolved, literal := NormalPath(p)
		if !strings.HasPrefix(resolved, "/") || resolved != path.Clean(resolved) || literal != "" && path.Clean(literal) != resolved {
			t.Fatalf("%q = %q, %q", p, resolved, literal)
		}
		// A slash more takes a path off the quick way, and must not change the answer.
		if slow, _ := NormalPath("/" + p); strings.HasPrefix(p, "/") && slow != resolved {
			t.Fatalf("%q = %q, but with another slash %q", p, resolved, slow)
		}
	})
}

func FuzzClient(f *testing.F) {
	for _, seed := range []string{"192.0.2.1", "10.0.0.2, [::1]:80", `for="[::1`, ",,", "unknown"} {
		f.Add(seed)
	}
	peer, client := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("203.0.113.9")
	f.Fuzz(func(t *testing.T, forged string) {
		for header, appended := range map[string]string{"X-Forwarded-For": "203.0.113.9", "Forwarded": "for=203.0.113.9"} {
			p := Proxies{Trusted: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Header: header}
			if got := p.Client(peer, http.Header{header: {forged + ", " + appended}}); got != client {
				t.Fatalf("%s: %q made the client %v", header, forged, got)
			}
			if got := p.Client(peer, http.Header{header: {forged}}); !got.IsValid() {
				t.Fatalf("%s: %q left no client", header, forged)
			}
		}
	})
}

// A key that can be read back into its parts stands for one tuple only.
func FuzzKey(f *testing.F) {
	f.Add("a|", `\b`)
	f.Add("@", "@192.0.2.1")
	f.Add("@[::1]", "x")
	names := []Name{{Custom, "a"}, {Header, "B"}}
	f.Fuzz(func(t *testing.T, a, b string) {
		v := Values{Pairs: []Pair{{"a", a}, {"header.b", b}}}
		for n := 1; n <= len(names); n++ {
			text, first := v.AppendKey(nil, names[:n], 64)
			key := string(text)
			if normal, at, ok := NormalKey(key, names[:n], 64); normal != key || at != first || !ok {
				t.Fatalf("%q reads back as %q", key, normal)
			}
			if IsFallback(key) != (a == "" || n == 2 && b == "") {
				t.Fatalf("%q, %q = %q", a, b, key)
			}
			if n == 2 && !IsFallback(key) {
				if parts := splitKey(key); strings.TrimPrefix(parts[0], "@") != a || strings.TrimPrefix(parts[1], "@") != b {
					t.Fatalf("%q, %q = %q", a, b, parts)
				}
			}
		}
	})
}
