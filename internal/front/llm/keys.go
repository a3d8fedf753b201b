package llm

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/policy"
)

// keyAttribute has the caller's key, wherever its SDK put it, so that one table serves them all.
const keyAttribute = "header.X-Api-Key"

// callerHeaders say who pays. None of a caller's may go along with the provider's key.
var callerHeaders = []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key", "Openai-Organization", "Openai-Project", "X-Goog-User-Project"}

func callerKey(r *http.Request) string {
	var bearer, inQuery string
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		bearer = strings.TrimSpace(token)
	}
	if r.URL.RawQuery != "" {
		inQuery = r.URL.Query().Get("key")
	}
	return cmp.Or(r.Header.Get("X-Goog-Api-Key"), r.Header.Get("Api-Key"), bearer, inQuery)
}

// lacksIdentity reports whether a rule that the request meets does not know its caller.
func lacksIdentity(d *policy.Decision) bool {
	return slices.ContainsFunc(d.Limits, func(s policy.Status) bool { return s.Reason == policy.Unidentified && !s.Shadow })
}

// isVouchedFor reports whether the request met a rule that only known callers pass. One that is
// exempt from the rules, or matches none, has not earned the provider's key.
func (c *Call) isVouchedFor(limits []policy.Status) bool {
	return slices.ContainsFunc(limits, func(s policy.Status) bool {
		return c.rules.LLM.Key.Guards[s.Rule.Name] && s.Reason != policy.Unidentified
	})
}

// swapKey puts the provider's key in place of the caller's, in a request with a header of its own.
func (c *Call) swapKey(r *http.Request) {
	for _, name := range callerHeaders {
		delete(r.Header, name)
	}
	r.Header.Set(c.provider.keyHeader, c.provider.keyPrefix+c.rules.LLM.Key.Value())
	if r.URL.RawQuery != "" {
		r.URL = new(*r.URL)
		r.URL.RawQuery = withoutParameter(r.URL.RawQuery, "key")
	}
}

// withoutParameter leaves the rest of a query as it was.
func withoutParameter(query, unwanted string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name) // a name that is malformed is not the unwanted one
		return name == unwanted
	}), "&")
}
