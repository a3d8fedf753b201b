package llm

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/front/cors"
	"github.com/tidegate/tidegate/internal/front/reply"
	"github.com/tidegate/tidegate/policy"
)

// A fault is why a call is turned away, other than by a limit.
type fault struct {
	status  int
	message string
}

func (f *fault) Error() string { return f.message }

func invalid(format string, args ...any) error {
	return &fault{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

var errUnknownCaller = &fault{http.StatusUnauthorized, "the API key is missing, or is not one that this gateway knows"}

// Fail answers a call that could not be prepared or decided.
func (c *Call) Fail(w http.ResponseWriter, r *http.Request, err error) {
	f, isFault := errors.AsType[*fault](err)
	switch {
	case c.provider == nil:
		cors.Share(w.Header(), r.Header)
		reply.Error(w, err)
	case f == errBuffersFull, f == errCountFailed, f == errTooManyCounts:
		c.answer(w, r, f.status, f.message, time.Second)
	case isFault:
		c.answer(w, r, f.status, f.message, 0)
	case errors.Is(err, policy.ErrBadRequest):
		c.answer(w, r, http.StatusBadRequest, err.Error(), 0)
	default: // the cause is not for clients
		c.answer(w, r, http.StatusServiceUnavailable, "the call could not be decided", time.Second)
	}
}

// Refuse answers a refused call as its provider would. It reports false, having done nothing, if
// the request is not to a model API.
func (c *Call) Refuse(w http.ResponseWriter, r *http.Request, d *policy.Decision) bool {
	if c.provider == nil {
		return false
	}
	tightest := map[string]*policy.Status{}
	var causes []string
	for i := range d.Limits {
		s := &d.Limits[i]
		if s.Shadow {
			continue
		}
		if s.Refused() {
			causes = append(causes, c.cause(s))
		}
		if t := tightest[s.Rule.CostName]; s.Window > 0 && (t == nil || s.Remaining < t.Remaining) {
			tightest[s.Rule.CostName] = s
		}
	}
	for cost, s := range tightest {
		c.provider.describe(w.Header(), cost, s.Limit, s.Remaining, s.ResetAfter)
	}
	if c.uncounted != nil {
		causes = append(causes, c.uncounted.Error())
	}
	message := strings.Join(causes, "; ")
	switch {
	case d.Outcome == policy.Denied:
		message = "the caller is on the deny list"
	case d.Outcome == policy.Unauthorized:
		message = errUnknownCaller.message
	case d.RetryAfter > 0:
		message += fmt.Sprintf("; try again in %v", time.Duration(reply.RoundUp(d.RetryAfter, time.Second))*time.Second)
	}
	c.answer(w, r, d.Outcome.HTTPStatus(), message, d.RetryAfter)
	return true
}

// cause puts one rule's refusal in words.
func (c *Call) cause(s *policy.Status) string {
	if s.Reason != policy.OverLimit || s.Capacity == 0 || s.Rule.CostName == "" {
		return fmt.Sprintf("rule %q refused the call (%v)", s.Rule.Name, s.Reason)
	}
	text := func(n int64) string {
		if s.Rule.Money {
			return rules.FormatMoney(n)
		}
		return fmt.Sprint(n, " ", s.Rule.CostName)
	}
	if s.IsShut() {
		return fmt.Sprintf("the call may cost %s, and rule %q never allows more than %s; shorten the prompt or lower the output cap",
			text(s.Cost), s.Rule.Name, text(s.Capacity))
	}
	cause := fmt.Sprintf("the call may cost %s, and rule %q has %s left", text(s.Cost), s.Rule.Name, text(s.Room))
	if s.Held > 0 {
		cause += fmt.Sprintf(" while calls under way hold %s", text(s.Held))
	} else if c.mayFit(s) && c.statesCap {
		if fitting := c.highestCap(s, c.input, s.Room); fitting >= max(c.leastCap, 1) {
			cause += fmt.Sprintf(", which is enough for an output cap of %d", fitting)
		}
	}
	return cause
}

func (c *Call) answer(w http.ResponseWriter, r *http.Request, status int, message string, wait time.Duration) {
	h := w.Header()
	cors.Share(h, r.Header)
	if wait > 0 {
		h.Set("Retry-After", strconv.FormatInt(reply.RoundUp(wait, time.Second), 10))
		h.Set("Retry-After-Ms", strconv.FormatInt(milliseconds(wait), 10))
	}
	// Anthropic's SDKs sleep for as long as they are told, even for weeks.
	h.Set("X-Should-Retry", strconv.FormatBool(isWorthWaiting(wait)))
	h.Set("Content-Type", "application/json")
	h.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(c.provider.errorBody(status, "tidegate: "+message, wait)) // A client that has gone needs no answer.
}
