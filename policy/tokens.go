package policy

import (
	"net/http"
	"slices"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/derive"
	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/decide/token"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// WithoutKeyFetch keeps a policy off the network, as [WithClock] also does: where the file's jwt
// section needs keys from a URL, no token gives claims.
func WithoutKeyFetch() Option { return func(o *options) { o.noKeyFetch = true } }

// tokensFor returns what verifies a file's tokens. The same identity provider keeps its keys through a reload.
func (p *Policy) tokensFor(file *rules.File) derive.Tokens {
	t := derive.Tokens{Budget: &p.badTokens, Now: p.now, Log: p.log}
	switch j := file.JWT; {
	case j == nil:
	case j.Keys != nil:
		t.Keys = j.Keys
	case p.provider != nil && p.provider.Location == j.Provider:
		t.Keys = p.provider
	default:
		t.Keys = token.NewProvider(j.Provider, http.DefaultTransport, store.StateOf(p.store), p.log)
	}
	return t
}

// followKeys fetches keys from now on if they are a provider's, and no longer those of any other.
func (p *Policy) followKeys(keys token.Keys) {
	next, _ := keys.(*token.Provider)
	if next != nil && !p.noKeyFetch && p.clock == nil {
		next.Start()
	}
	if p.provider != nil && p.provider != next {
		p.provider.Stop()
	}
	p.provider = next
}

// whyNoClaims adds to an explanation, if the rule reads a claim and the request's token is bad.
func (d *Decision) whyNoClaims(r *Rule) string {
	isClaim := func(name string) bool {
		_, ok := attr.ParseName(name).Under("jwt")
		return ok
	}
	if err := d.set.derived.TokenFault(&d.values); err != nil && slices.ContainsFunc(r.Attributes, isClaim) {
		return "; " + err.Error()
	}
	return ""
}
