package httplimit

import (
	"net/http"

	"github.com/tidegate/tidegate/internal/front/cors"
	"github.com/tidegate/tidegate/internal/front/reply"
	"github.com/tidegate/tidegate/policy"
)

// attendToVisitor sets the cookies of waiting rooms. If the visitor has to wait, it also answers, and reports true.
func attendToVisitor(w http.ResponseWriter, r *http.Request, d *policy.Decision) bool {
	for _, cookie := range d.Cookies(r.Context()) {
		// The header need not come from a trusted proxy: a client that forges it only loses its own cookie.
		if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
			// A buyer may come back from paying with a POST from another site, which carries no Lax cookie.
			cookie.Secure, cookie.SameSite = true, http.SameSiteNoneMode
		}
		http.SetCookie(w, cookie)
	}
	if d.Place == nil {
		return false
	}
	cors.Share(w.Header(), r.Header)
	reply.Waiting(w, r, d)
	return true
}
