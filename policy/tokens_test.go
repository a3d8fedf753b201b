package policy_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/diskstore"
	"github.com/tidegate/tidegate/internal/testkit/e2e"
	"github.com/tidegate/tidegate/internal/testkit/tokentest"
	"github.com/tidegate/tidegate/policy"
)

func tokenRules(keys string) string {
	return `
jwt: {keys: "` + keys + `", issuer: "https://id.example", audience: shop, cookie: session}
attributes: {tenant: jwt.org.id, plan: jwt.plan}
rules: [{name: rate, key: tenant, limit: 100/min, plans: {pro: 1000/min}}]`
}

func bearing(tokens ...string) policy.Request {
	h := http.Header{}
	for _, token := range tokens {
		h.Add("Authorization", "bearer  "+token)
	}
	return policy.Request{Header: h}
}

func claimsOf(org, plan string) tokentest.Claims {
	return tokentest.Claims{"org": map[string]string{"id": org}, "plan": plan}
}

func TestATokenTellsWhoIsCalling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := tokentest.NewKey("a")
		path := inFolder(t, "rules.yaml", tokenRules("jwks.json"), "jwks.json", tokentest.JWKS(key))
		p, err := policy.Load(path, policy.WithAutoReload())
		must(t, err)
		defer p.Close()
		must(t, p.Attach(policy.FrontEnd{Name: "one that supplies nothing"}))
		acme, globex, forged := key.Sign(claimsOf("acme", "pro")), key.Sign(claimsOf("globex", "")), tokentest.NewKey("a").Sign(claimsOf("acme", "pro"))
		for what, c := range map[string]struct {
			request policy.Request
			want    string
		}{
			"a bearer":     {bearing(acme), "allowed acme:1000"},
			"a cookie":     {policy.Request{Header: http.Header{"Cookie": {"session=" + globex}}}, "allowed globex:100"},
			"both":         {policy.Request{Header: http.Header{"Cookie": {"session=" + globex}, "Authorization": {"Bearer " + acme}}}, "allowed acme:100 globex:100"},
			"two headers":  {bearing(forged, acme), "allowed @192.0.2.1:100 acme:1000"},
			"a forgery":    {bearing(forged), "allowed @192.0.2.1:100"},
			"nothing":      {bearing(), "allowed @192.0.2.1:100"},
			"an API's":     {policy.Request{Attrs: []policy.Attr{{Name: "header.authorization", Value: "Bearer " + acme}}}, "allowed acme:1000"},
			"a given name": {policy.Request{Attrs: []policy.Attr{{Name: "jwt.org.id", Value: "own"}}}, "allowed own:100"},
		} {
			equal(t, what, told(t, p, c.request), c.want)
		}
		equal(t, "a claim is secret", p.Rules()[0].Secret, false)
		equal(t, "credential headers", fmt.Sprint(p.CredentialHeaders()), "[Authorization]")
		explained, err := p.Explain(t.Context(), new(bearing(forged)))
		must(t, err)
		equal(t, explained.Rules[0].Why, strings.HasSuffix(explained.Rules[0].Why, "the token's signature is wrong"), true)

		must(t, os.WriteFile(filepath.Join(filepath.Dir(path), "jwks.json"), []byte(tokentest.JWKS(tokentest.NewKey("b"))), 0o600))
		time.Sleep(3 * time.Second)
		synctest.Wait()
		equal(t, "once its key is removed", told(t, p, bearing(acme)), "allowed @192.0.2.1:100")
	})
}

func TestFetchedKeysOutlastAReload(t *testing.T) {
	key := tokentest.NewKey("a")
	var fetches atomic.Int32
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		_, _ = io.WriteString(w, tokentest.JWKS(key))
	}))
	defer provider.Close()
	rules, request := tokenRules(provider.URL), bearing(key.Sign(claimsOf("acme", "")))
	for _, offline := range []policy.Option{policy.WithoutKeyFetch(), policy.WithClock(time.Now)} {
		equal(t, "offline", told(t, mustParse(t, rules, offline), request), "allowed @192.0.2.1:100")
	}
	equal(t, "fetches while offline", fetches.Load(), 0)

	p := mustParse(t, rules)
	defer p.Close()
	e2e.Eventually(t, "the keys arrive", func() bool { return strings.Contains(told(t, p, request), "acme") })
	provider.Close()
	must(t, p.Reload("rules.yaml", []byte(rules)))
	equal(t, "after a reload in an outage", told(t, p, request), "allowed acme:100")
}

func TestFetchedKeysOutlastARestart(t *testing.T) {
	old, key := tokentest.NewKey("old"), tokentest.NewKey("new")
	var published atomic.Pointer[string]
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, *published.Load())
	}))
	defer provider.Close()
	dir := t.TempDir()
	run := func(url string, use func(knows func(tokentest.Key) bool)) {
		state, err := diskstore.Open(dir)
		must(t, err)
		p := mustParse(t, tokenRules(url), policy.WithStore(state))
		use(func(k tokentest.Key) bool {
			return strings.Contains(told(t, p, bearing(k.Sign(claimsOf("acme", "pro")))), "acme:1000")
		})
		must(t, errors.Join(p.Close(), state.Close()))
	}
	for _, k := range []tokentest.Key{old, key} {
		published.Store(new(tokentest.JWKS(k)))
		run(provider.URL, func(knows func(tokentest.Key) bool) {
			e2e.Eventually(t, "the keys arrive", func() bool { return knows(k) })
		})
	}
	published.Store(new("down"))
	run(provider.URL, func(knows func(tokentest.Key) bool) {
		equal(t, "the last key, and one that was withdrawn", [2]bool{knows(key), knows(old)}, [2]bool{true, false})
	})
	run(provider.URL+"/other", func(knows func(tokentest.Key) bool) { equal(t, "another provider's key", knows(key), false) })
}

func TestATokenMustBePinned(t *testing.T) {
	for section, want := range map[string]string{
		"{keys: k.json, audience: a}":                              "needs the issuer and the audience",
		"{keys: k.json, issuer: i}":                                "needs the issuer and the audience",
		"{issuer: i, audience: a}":                                 "only if the issuer is a URL",
		"{keys: k.json, issuer: i, audience: a, algorithms: none}": `algorithm "none" is not one of`,
		"{keys: lost.json, issuer: i, audience: a}":                "lost.json",
	} {
		if _, err := policy.Parse("rules.yaml", []byte("rules: []\njwt: "+section)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
