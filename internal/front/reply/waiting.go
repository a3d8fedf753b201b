package reply

import (
	"cmp"
	_ "embed" // for the page
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidegate/tidegate/policy"
)

//go:embed waiting.html
var waitingPage string

// Waiting tells a visitor their place in a waiting room: as a page if they are a browser, and otherwise as a problem.
func Waiting(w http.ResponseWriter, r *http.Request, d *policy.Decision) {
	place, refresh, h := d.Place, strconv.FormatInt(seconds(d.RetryAfter), 10), w.Header()
	h.Set("Retry-After", refresh)
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		body := append(appendName([]byte(refusals[policy.Unavailable]+`,"violated-policies":[`), place.Rule.Name), ']')
		if place.Number > 0 {
			body = fmt.Appendf(body, `,"place":%d`, place.Number)
		}
		if place.Wait > 0 {
			body = fmt.Appendf(body, `,"wait_seconds":%d`, seconds(place.Wait))
		}
		write(w, http.StatusServiceUnavailable, fmt.Appendf(body, ",\"detail\":%q}\n", advice(place)))
		return
	}

	number, message := "Not yet given", "We could not give you a place just now. This page will try again by itself."
	if place.Number > 0 {
		number, message = withCommas(place.Number), "Keep this page open. It updates by itself, and lets you in when it is your turn."
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		message = "What you sent has not been received, so please send it again once you are in. " + message
	}
	h["Cache-Control"] = noStore
	h.Set("Content-Type", "text/html; charset=utf-8")
	// As a header, it serves a page of the operator's own too. It names the same path and query,
	// because a browser whose address has a #fragment would otherwise only scroll to that.
	h.Set("Refresh", refresh+"; url=?"+r.URL.RawQuery)
	w.WriteHeader(http.StatusServiceUnavailable)
	fill := strings.NewReplacer("{{place}}", number, "{{wait}}", inWords(place.Wait), "{{message}}", message, "{{refresh}}", refresh)
	_, _ = fill.WriteString(w, cmp.Or(place.Page, waitingPage)) // A client that has gone needs no answer.
}

func advice(place *policy.Place) string {
	if place.Number == 0 {
		return "No place in the waiting room could be given just now. Ask again after Retry-After."
	}
	return "You are in the waiting room. Keep the cookie, and ask again after Retry-After."
}

// inWords is no more exact than the estimate is.
func inWords(wait time.Duration) string {
	switch minutes := (wait + time.Minute/2) / time.Minute; {
	case wait == 0:
		return "Not known yet"
	case wait < time.Minute:
		return "Less than a minute"
	case minutes == 1:
		return "About a minute"
	case minutes < 120:
		return fmt.Sprintf("About %d minutes", minutes)
	default:
		return fmt.Sprintf("About %d hours", (minutes+30)/60)
	}
}

func withCommas(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}
