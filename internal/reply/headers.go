// Package reply puts a decision into HTTP. Every front end answers through it, so that a
// client sees the same headers and the same errors whichever one it meets.
package reply

import (
	"math/bits"
	"net/http"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/policy"
)

// maxInteger is the largest integer of a structured field (RFC 9651).
const maxInteger = 999_999_999_999_999

// Headers says which headers describe a decision. The zero value writes RateLimit,
// RateLimit-Policy and Retry-After.
type Headers struct {
	// XRateLimit adds X-RateLimit-Limit, -Remaining and -Reset, the last in Unix seconds.
	XRateLimit bool
}

// Set describes d in h. RateLimit-Policy lists every limit that applied and RateLimit the
// tightest, each after what another limiter has already put there.
func (o Headers) Set(h http.Header, d *policy.Decision) {
	if d.RetryAfter > 0 {
		h["Retry-After"] = []string{strconv.FormatInt(seconds(d.RetryAfter), 10)}
	}
	tightest := d.Tightest()
	if tightest == nil || !hasQuota(tightest) {
		return
	}
	remaining, reset := tightest.Remaining, tightest.ResetAfter
	if tightest.Refused() {
		remaining, reset = 0, d.RetryAfter
	}

	// The two fields share one string and one slice, since this runs on every request.
	text := appendName(make([]byte, 0, 256), tightest.Rule.Name)
	text = appendParam(text, ";r=", remaining)
	if reset > 0 {
		text = appendParam(text, ";t=", seconds(reset))
	}
	split := len(text)
	for i := range d.Limits {
		if s := &d.Limits[i]; !s.Shadow && hasQuota(s) {
			if len(text) > split {
				text = append(text, ", "...)
			}
			text = appendPolicy(text, s)
		}
	}
	both := string(text)
	fields := []string{both[:split], both[split:]}
	add(h, "Ratelimit", fields[:1:1])
	add(h, "Ratelimit-Policy", fields[1:])

	if o.XRateLimit {
		h.Set("X-Ratelimit-Limit", strconv.FormatInt(tightest.Limit, 10))
		h.Set("X-Ratelimit-Remaining", strconv.FormatInt(remaining, 10))
		h.Set("X-Ratelimit-Reset", strconv.FormatInt(time.Now().Add(reset+time.Second-1).Unix(), 10))
	}
}

func add(h http.Header, key string, value []string) {
	if earlier := h[key]; earlier != nil {
		value = append(earlier, value...)
	}
	h[key] = value
}

// hasQuota is false for a rule that is only a breaker or a ban.
func hasQuota(s *policy.Status) bool { return s.Window > 0 || s.Limit > 0 }

func appendPolicy(dst []byte, s *policy.Status) []byte {
	dst = appendName(dst, s.Rule.Name)
	if s.Window == 0 {
		return append(appendParam(dst, ";q=", s.Limit), `;qu="concurrent-requests"`...)
	}
	// A window is written in whole seconds, so 10 in 100 ms becomes 100 in 1 s.
	quota, window := s.Limit, seconds(s.Window)
	if s.Window%time.Second != 0 {
		hi, lo := bits.Mul64(uint64(quota), uint64(window)*uint64(time.Second))
		scaled, _ := bits.Div64(hi, lo, uint64(s.Window))
		quota = int64(scaled)
	}
	dst = appendParam(appendParam(dst, ";q=", quota), ";w=", window)
	if unit := s.Rule.CostName; unit != "" {
		dst = appendName(append(dst, ";tidegate-unit="...), unit)
	}
	return dst
}

func appendParam(dst []byte, prefix string, n int64) []byte {
	return strconv.AppendInt(append(dst, prefix...), min(n, maxInteger), 10)
}

// appendName writes a structured field's string, which holds only printable ASCII.
// Other bytes are percent-encoded.
func appendName(dst []byte, name string) []byte {
	const hex = "0123456789ABCDEF"
	dst = append(dst, '"')
	for i := range len(name) {
		switch c := name[i]; {
		case c < ' ' || c > '~':
			dst = append(dst, '%', hex[c>>4], hex[c&15])
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// RoundUp returns d in whole units, so that a client that waits as told is never early.
func RoundUp(d, unit time.Duration) int64 {
	if d%unit > 0 {
		return int64(d/unit) + 1
	}
	return int64(d / unit)
}

func seconds(d time.Duration) int64 { return RoundUp(d, time.Second) }
