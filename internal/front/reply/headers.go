// Package reply puts a decision into HTTP. Every front end answers through it, so that a
// client sees the same headers and the same errors whichever one it meets.
package reply

import (
	"math/bits"
	"net/http"
	"strconv"
	"time"
	"unsafe"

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
	tightest := d.Tightest()
	if tightest == nil || !HasQuota(tightest) || d.Outcome == policy.Unauthorized {
		if d.RetryAfter > 0 {
			h.Set("Retry-After", strconv.FormatInt(seconds(d.RetryAfter), 10))
		}
		return
	}
	remaining, reset := tightest.Remaining, tightest.ResetAfter
	if tightest.Refused() {
		remaining, reset = 0, d.RetryAfter
	}

	// This runs on every request, so the fields share their text.
	text := appendName(make([]byte, 0, 256), tightest.Rule.Name)
	pairAt := len(text)
	text = appendInteger(append(text, ";r="...), remaining)
	resetAt := len(text)
	if reset > 0 {
		resetAt += len(";t=")
		text = appendInteger(append(text, ";t="...), seconds(reset))
	}
	resetEnd := len(text)
	// Draft 12 renamed r and t to a and w. A client of either draft skips the other pair.
	text = append(text, text[pairAt:]...)
	text[resetEnd+len(";")] = 'a'
	if reset > 0 {
		text[resetEnd+resetAt-pairAt-len("t=")] = 'w'
	}
	if tightest.Overage > 0 {
		text = appendInteger(append(text, ";tidegate-overage="...), tightest.Overage)
	}
	policyAt := len(text)
	for i := range d.Limits {
		if s := &d.Limits[i]; !s.Shadow && HasQuota(s) && speaksForItsRule(d, i, tightest) {
			if len(text) > policyAt {
				text = append(text, ", "...)
			}
			text = appendPolicy(text, s)
		}
	}
	all, fields := allocate(text)
	fields[0], fields[1], fields[2] = all[:policyAt], all[policyAt:], all[resetAt:resetEnd]
	if len(h) > 0 && h["Ratelimit"] != nil {
		h.Add("Ratelimit", fields[0])
		h.Add("Ratelimit-Policy", fields[1])
	} else {
		h["Ratelimit"], h["Ratelimit-Policy"] = fields[0:1:1], fields[1:2:2]
	}
	if d.RetryAfter > 0 {
		h["Retry-After"] = fields[2:]
	}

	if o.XRateLimit {
		h.Set("X-Ratelimit-Limit", strconv.FormatInt(tightest.Limit, 10))
		h.Set("X-Ratelimit-Remaining", strconv.FormatInt(remaining, 10))
		if !d.IsShut() {
			h.Set("X-Ratelimit-Reset", strconv.FormatInt(time.Now().Add(reset+time.Second-1).Unix(), 10))
		}
	}
}

// allocate returns a copy of text and room for three fields. One limit's text is short enough to share their allocation.
func allocate(text []byte) (string, *[3]string) {
	type both struct {
		fields [3]string
		text   [80]byte
	}
	if len(text) > len(both{}.text) {
		return string(text), new([3]string)
	}
	b := new(both)
	return unsafe.String(&b.text[0], copy(b.text[:], text)), &b.fields
}

// speaksForItsRule picks one of a rule's statuses, where a request has several keys under it.
func speaksForItsRule(d *policy.Decision, i int, tightest *policy.Status) bool {
	s := &d.Limits[i]
	if s.Rule == tightest.Rule {
		return s == tightest
	}
	for j := range i {
		if earlier := &d.Limits[j]; earlier.Rule == s.Rule && HasQuota(earlier) {
			return false
		}
	}
	return true
}

// HasQuota is false for a rule that is only a breaker or a ban, and for an unlimited plan.
func HasQuota(s *policy.Status) bool { return s.Window > 0 || s.Limit > 0 }

func appendPolicy(dst []byte, s *policy.Status) []byte {
	dst = append(appendName(dst, s.Rule.Name), ";q="...)
	if s.Window == 0 {
		return append(appendInteger(dst, s.Limit), `;qu="concurrent-requests"`...)
	}
	// A window is written in whole seconds, so 10 in 100 ms becomes 100 in 1 s.
	quota, window := s.Limit, seconds(s.Window)
	if s.Window%time.Second != 0 {
		hi, lo := bits.Mul64(uint64(quota), uint64(window)*uint64(time.Second))
		scaled, _ := bits.Div64(hi, lo, uint64(s.Window))
		quota = int64(scaled)
	}
	dst = appendInteger(append(appendInteger(dst, quota), ";w="...), window)
	if unit := s.Rule.CostName; unit != "" {
		if s.Rule.Money {
			unit = "micro-usd"
		}
		dst = appendName(append(dst, ";tidegate-unit="...), unit)
	}
	return dst
}

func appendInteger(dst []byte, n int64) []byte {
	return strconv.AppendInt(dst, min(n, maxInteger), 10)
}

// appendName writes a structured field's string, which holds only printable ASCII.
// Other bytes are percent-encoded.
func appendName(dst []byte, name string) []byte {
	const hex = "0123456789ABCDEF"
	dst = append(dst, '"')
	plain := 0
	for plain < len(name) && name[plain] > '"' && name[plain] <= '~' && name[plain] != '\\' {
		plain++
	}
	dst = append(dst, name[:plain]...) // which is nearly always the whole name
	for i := plain; i < len(name); i++ {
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
