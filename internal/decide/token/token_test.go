package token

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/tidegate/tidegate/internal/testkit/tokentest"
)

var (
	client = netip.MustParseAddr("192.0.2.1")
	quiet  = slog.New(slog.DiscardHandler)
	pins   = Pins{Issuer: tokentest.Issuer, Audiences: []string{"other", tokentest.Audience}, Algorithms: Algorithms}
)

func verifierOf(t testing.TB, keyFile string, claims ...string) *Verifier {
	t.Helper()
	keys, err := ParseKeys([]byte(keyFile))
	if err != nil {
		t.Fatal(err)
	}
	return NewVerifier(pins, claims, keys, new(Budget), quiet)
}

func want(t *testing.T, v *Verifier, what, token string, fault error) {
	t.Helper()
	if _, err := v.Verify(token, client, time.Now()); !errors.Is(err, fault) {
		t.Errorf("%s: got %v, want %v", what, err, fault)
	}
}

func TestOnlyAGoodTokenGivesClaims(t *testing.T) {
	key := tokentest.NewKey("a")
	v, now := verifierOf(t, tokentest.JWKS(key)), time.Now().Unix()
	payload := strings.Split(key.Sign(nil), ".")[1]
	asSecret := tokentest.Key{JSONWebKey: jose.JSONWebKey{KeyID: "a", Algorithm: "HS256", Key: []byte(key.Public().Key.(ed25519.PublicKey))}}
	for what, c := range map[string]struct {
		token string
		fault error
	}{
		"good":                     {key.Sign(nil), nil},
		"one of several audiences": {key.Sign(tokentest.Claims{"aud": []string{"x", tokentest.Audience}}), nil},
		"from a clock that leads":  {key.Sign(tokentest.Claims{"nbf": now + 30}), nil},
		"early":                    {key.Sign(tokentest.Claims{"nbf": now + 3600}), errEarly},
		"expired":                  {key.Sign(tokentest.Claims{"exp": now - 1}), errExpired},
		"everlasting":              {key.Sign(tokentest.Claims{"exp": nil}), errNoExpiry},
		"another issuer's":         {key.Sign(tokentest.Claims{"iss": "x"}), errIssuer},
		"another audience's":       {key.Sign(tokentest.Claims{"aud": "x"}), errAudience},
		"forged":                   {tokentest.NewKey("a").Sign(nil), errForged},
		"of an unknown key":        {tokentest.NewKey("b").Sign(nil), errUnknownKey},
		"the public key as secret": {asSecret.Sign(nil), errForged},
		"unsigned":                 {base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + payload + ".", errAlgorithm},
		"an API key":               {"sk-123", errMalformed},
	} {
		want(t, v, what, c.token, c.fault)
		want(t, v, what+", again", c.token, c.fault)
	}
	v = verifierOf(t, tokentest.JWKS(key))
	v.pins.Algorithms = []Algorithm{jose.RS256}
	want(t, v, "of an algorithm that is not pinned", key.Sign(nil), errAlgorithm)
}

func TestClaimsAreText(t *testing.T) {
	key := tokentest.NewKey("a")
	v := verifierOf(t, tokentest.JWKS(key), "org.id", "https://a.example/app.plan", "roles", "staff", "org", "none")
	got, err := v.Verify(key.Sign(tokentest.Claims{
		"org": map[string]any{"id": 9007199254740993}, "https://a.example/app": map[string]any{"plan": "pro"}, "roles": []string{"a", "b"}, "staff": true,
	}), client, time.Now())
	if err != nil || strings.Join(got.Claims, "|") != "9007199254740993|pro|a b|true||" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestKeyFiles(t *testing.T) {
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	der, _ := x509.MarshalPKIXPublicKey(&private.PublicKey)
	curve := tokentest.Key{JSONWebKey: jose.JSONWebKey{KeyID: "a", Algorithm: "ES256", Key: private}}
	want(t, verifierOf(t, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))), "PEM", curve.Sign(nil), nil)
	want(t, verifierOf(t, "\uFEFF"+strings.Replace(tokentest.JWKS(curve), "[", `[{"kty": "new"},`, 1)), "beside a strange key", curve.Sign(nil), nil)

	shared := tokentest.Key{JSONWebKey: jose.JSONWebKey{Algorithm: "HS256", Key: []byte(strings.Repeat("s", 32))}}
	secret, _ := shared.MarshalJSON()
	want(t, verifierOf(t, string(secret)), "a shared secret", shared.Sign(nil), nil)
	if _, err := parseJWKS(secret, false); err == nil {
		t.Error("a secret that anyone can fetch was accepted")
	}
	for _, file := range []string{"", "{}", `{"kty": "oct", "k": "c2hvcnQ"}`, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY"}))} {
		if _, err := ParseKeys([]byte(file)); err == nil {
			t.Errorf("%q was accepted", file)
		}
	}
}

func TestARememberedTokenStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := tokentest.NewKey("a")
		v, token := verifierOf(t, tokentest.JWKS(key)), key.Sign(nil)
		time.Sleep(time.Hour - 1)
		want(t, v, "at its last instant", token, nil)
		time.Sleep(time.Nanosecond)
		want(t, v, "at its expiry", token, errExpired)
	})
}

func TestAFloodIsBoundedAndLetsOthersIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := tokentest.NewKey("a")
		v, seen, examined := verifierOf(t, tokentest.JWKS(key)), key.Sign(nil), 0
		want(t, v, "before the flood", seen, nil)
		for i := range 5000 {
			if _, err := v.Verify(fmt.Sprint("a.b.", i), client, time.Now()); !errors.Is(err, errFlood) {
				examined++
			}
		}
		if examined != int(suspectsBurst/leastCharge) {
			t.Errorf("%d bad tokens were examined", examined)
		}
		want(t, v, "a token seen before", seen, nil)
		other := client.Next()
		if _, err := v.Verify(key.Sign(tokentest.Claims{"sub": "new"}), other, time.Now()); err != nil {
			t.Errorf("a new token from elsewhere: %v", err)
		}
		time.Sleep(time.Second)
		want(t, v, "after the flood", key.Sign(tokentest.Claims{"sub": "late"}), nil)
	})
}

func TestAFloodFromManyAddressesKeepsNoCustomerOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := tokentest.NewKey("a")
		v, sent := verifierOf(t, tokentest.JWKS(key)), 0
		flood := func(addresses int) (examined int) {
			for i := range addresses {
				sent++
				if _, err := v.Verify(fmt.Sprint("a.b.", sent), netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), time.Now()); !errors.Is(err, errFlood) {
					examined++
				}
			}
			return examined
		}
		signsIn := func(addr netip.Addr) bool {
			sent++
			_, err := v.Verify(key.Sign(tokentest.Claims{"sub": sent}), addr, time.Now())
			return err == nil
		}
		if flood(10_000); !signsIn(client) {
			t.Error("a flood from 10,000 addresses kept a newcomer out")
		}
		if examined := 10_000 + flood(25_000); examined != int(strangersBurst/leastCharge) {
			t.Errorf("%d bad tokens were examined", examined)
		}
		v = NewVerifier(pins, nil, v.keys, v.budget, quiet) // as at a reload
		if !signsIn(client) || signsIn(client.Next()) {
			t.Error("with the budget spent, only a customer's new token should be verified")
		}
		want(t, v, "a customer's expired token", key.Sign(tokentest.Claims{"exp": 1}), errExpired)
		time.Sleep(lapse)
		if flood(25_000); !signsIn(client) || !signsIn(client.Next()) {
			t.Error("someone is still kept out, though every sender of the flood is known")
		}
	})
}

// identityProvider answers with no network, as a test in virtual time must. With no keys, it hangs.
type identityProvider struct {
	sync.Mutex
	issuer, keys string
	fetches      int
}

func (p *identityProvider) publish(keys string) {
	p.Lock()
	defer p.Unlock()
	p.keys = keys
}

func (p *identityProvider) RoundTrip(r *http.Request) (*http.Response, error) {
	p.Lock()
	text := p.keys
	if r.URL.String() == tokentest.Issuer+"/.well-known/openid-configuration" {
		text = fmt.Sprintf(`{"issuer": %q, "jwks_uri": "https://keys.example/jwks"}`, p.issuer)
	} else {
		p.fetches++
	}
	p.Unlock()
	if text == "" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	_, _ = w.WriteString(text)
	return w.Result(), nil
}

func follow(t *testing.T, idp *identityProvider) *Verifier {
	p := NewProvider(Location{Issuer: tokentest.Issuer}, idp, nil, quiet)
	p.Start()
	t.Cleanup(p.Stop)
	return NewVerifier(pins, nil, p, new(Budget), quiet)
}

func TestKeysRotateAndOutlastTheirProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second, lasting := tokentest.NewKey("1"), tokentest.NewKey("2"), tokentest.Claims{"exp": time.Now().Add(99 * time.Hour).Unix()}
		idp := &identityProvider{issuer: tokentest.Issuer, keys: tokentest.JWKS(first)}
		v, old, next := follow(t, idp), first.Sign(lasting), second.Sign(lasting)
		want(t, v, "at the start", old, nil)

		idp.publish(tokentest.JWKS(first, second))
		for range 100 {
			want(t, v, "a new key", next, errUnknownKey)
		}
		time.Sleep(time.Minute)
		want(t, v, "a new key, once fetched", next, nil)
		want(t, v, "the old key beside it", old, nil)
		if idp.Lock(); idp.fetches != 2 {
			t.Errorf("%d fetches", idp.fetches)
		}
		idp.Unlock()

		for _, broken := range []string{"", "<html>", `{"error": "down"}`} {
			idp.publish(broken)
			time.Sleep(2 * refreshEvery)
			began := time.Now()
			want(t, v, "while the provider is down", old, nil)
			want(t, v, "an unknown key meanwhile", tokentest.NewKey("3").Sign(nil), errUnknownKey)
			if time.Since(began) > 0 {
				t.Error("a request waited")
			}
		}
		idp.publish(tokentest.JWKS(second))
		time.Sleep(time.Minute)
		want(t, v, "a remembered token whose key is gone", old, errUnknownKey)
	})
}

func TestAProviderMayBeDownAtTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, idp := tokentest.NewKey("1"), &identityProvider{issuer: tokentest.Issuer}
		v := follow(t, idp)
		want(t, v, "before", key.Sign(nil), errNoKeys)
		idp.publish(tokentest.JWKS(key))
		time.Sleep(fetchTimeout + leastPause)
		want(t, v, "after", key.Sign(nil), nil)
		want(t, follow(t, &identityProvider{issuer: "https://other.example", keys: tokentest.JWKS(key)}), "another's document", key.Sign(nil), errNoKeys)
	})
}

func FuzzTokensAndKeys(f *testing.F) {
	key := tokentest.NewKey("a")
	v := verifierOf(f, tokentest.JWKS(key), "org")
	f.Add(key.Sign(tokentest.Claims{"org": "acme"}))
	f.Add(tokentest.JWKS(key))
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := v.Verify(text, client, time.Now()); err == nil && got.Claims[0] != "acme" {
			t.Errorf("claims that were never signed: %v", got)
		}
		if keys, err := ParseKeys([]byte(text)); err == nil {
			_, _ = NewVerifier(pins, nil, keys, new(Budget), quiet).Verify(key.Sign(nil), client, time.Now())
		}
	})
}
