package attr

import (
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"testing"
)

func FuzzNormalPath(f *testing.F) {
	for _, seed := range []string{"/a/b", "/A//b/", "/a/%2e%2E/b;x", `a\b`, "/%", "/%4", "/.well-known/x", "http://h/a", "/\xff", "/A/b.C", "/A/", "/A/./b", "/A?B"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, p string) {
		resolved, others := NormalPath(p)
		if !strings.HasPrefix(resolved, "/") || resolved != path.Clean(resolved) || others != nil && path.Clean(others[0]) != resolved {
			t.Fatalf("%q = %q, %q", p, resolved, others)
		}
		// A slash more takes a path off the quick way, and must not change the answer.
		if slow, _ := NormalPath("/" + p); strings.HasPrefix(p, "/") && slow != resolved {
			t.Fatalf("%q = %q, but with another slash %q", p, resolved, slow)
		}
	})
}

func FuzzAddresses(f *testing.F) {
	for _, seed := range []string{"192.0.2.1:80", "[fe80::1%eth0]:80", "::ffff:10.1.2.3/104", "10.1.2.3/8", "::ffff:0:0/90", "fe80::1%eth0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addr := ParseAddr(text)
		if addr.IsValid() && (addr.Is4In6() || addr.Zone() != "" || ParseAddr(netip.AddrPortFrom(addr, 80).String()) != addr) {
			t.Errorf("%q = %v, which is not in normal form", text, addr)
		}
		network, err := ParseNetwork(text)
		if err != nil {
			return
		}
		if again, err := ParseNetwork(network.String()); err != nil || again != network {
			t.Errorf("%q = %v, which reads back as %v, %v", text, network, again, err)
		}
		if !strings.Contains(text, "/") && !network.Contains(addr) {
			t.Errorf("%q is the address %v but the network %v", text, addr, network)
		}
	})
}

func TestAnIPv4KeyIsTheAddressAsNetipWritesIt(t *testing.T) {
	for n := range 256 {
		addr := netip.AddrFrom4([4]byte{byte(n), byte(n + 9), byte(n + 99), byte(255 - n)})
		if got := string(AppendAddrKey([]byte("x|"), addr, 64)); got != "x|"+addr.String() {
			t.Errorf("%v = %q", addr, got)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"IP", "Header.x-api-key", "query.Page", "cookie.", "API.Example.com.:443", "[::1]:80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name := ParseName(text); ParseName(name.String()) != name {
			t.Errorf("the name %q = %q, which reads back as %q", text, name, ParseName(name.String()))
		}
		if host, withPort := NormalHost(text), NormalHost(text+":80"); host != withPort && !strings.ContainsAny(text, ":[") {
			t.Errorf("the host %q = %q, but with a port %q", text, host, withPort)
		}
	})
}

// Whatever parameter or cookie net/http would give a handler, a rule sees too.
func FuzzQueryAndCookies(f *testing.F) {
	f.Add("a=1&%61=2&b=x+y%21", `a="1"; b=2; a=3`)
	f.Fuzz(func(t *testing.T, query, cookies string) {
		r := http.Request{Header: http.Header{"Cookie": {cookies}}}
		v := Values{RawQuery: query, Header: r.Header}
		if theirs, err := url.ParseQuery(query); err == nil && !strings.Contains(query, "#") {
			for name := range theirs {
				if got := v.Get(Name{Query, name}); got != theirs.Get(name) && name != "" {
					t.Errorf("%q: parameter %q is %q, and to net/url %q", query, name, got, theirs.Get(name))
				}
			}
		}
		if theirs, err := http.ParseCookie(cookies); err == nil && !strings.Contains(cookies, "%") {
			if got, first := v.Get(Name{Cookie, theirs[0].Name}), theirs[0]; strings.TrimSpace(got) != strings.TrimSpace(first.Value) {
				t.Errorf("%q: cookie %q is %q, and to net/http %q", cookies, first.Name, got, first.Value)
			}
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
			if got := watch.Client(&p, peer, http.Header{header: {forged + ", " + appended}}); got != client {
				t.Fatalf("%s: %q made the client %v", header, forged, got)
			}
			if got := watch.Client(&p, peer, http.Header{header: {forged}}); !got.IsValid() {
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

var watch = BalancerWatch{Log: slog.New(slog.DiscardHandler), Remedy: netip.Addr.String}
