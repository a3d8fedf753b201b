package attr

import (
	"cmp"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// NormalPath reduces the spellings that some server treats as one path to a single one: it
// decodes percent escapes, lowers the case, reads a backslash as a slash, and drops ;parameters
// and repeated or trailing slashes.
//
// Servers disagree about dot segments: to some /a/%2e%2e/b is /b, to others it lies under /a.
// So when there are any, others has the readings besides resolved, perhaps some twice.
func NormalPath(p string) (resolved string, others []string) {
	if lower := strings.ToLower(p); p != "" && normalPart(lower) == lower {
		return lower, nil
	}
	if !strings.HasPrefix(p, "/") {
		if u, err := url.Parse(p); err == nil && u.Host != "" { // the absolute form, as sent to proxies
			p = u.EscapedPath()
		}
	}
	literal := respell(p)
	if resolved = path.Clean(literal); resolved == literal {
		return resolved, nil
	}
	// A server that parses URLs as browsers do resolves first, so that /a%2fb/../c is /c and /a//../c is /a/c.
	early := respell(withoutDots(p))
	return resolved, []string{literal, early, path.Clean(early)}
}

// respell does all of NormalPath's work but for dot segments.
func respell(p string) string {
	var b strings.Builder
	b.Grow(len(p) + 1)
	for segment := range strings.FieldsFuncSeq(unescape(p), isSlash) {
		if segment, _, _ = strings.Cut(segment, ";"); segment != "" {
			b.WriteByte('/')
			b.WriteString(segment)
		}
	}
	return cmp.Or(strings.ToLower(b.String()), "/")
}

// withoutDots resolves dot segments in a path that is still encoded, where an empty segment counts as one.
func withoutDots(p string) string {
	var kept []string
	for segment := range strings.SplitSeq(strings.ReplaceAll(p, `\`, "/"), "/") {
		if text := unescape(segment); text == ".." {
			kept = kept[:max(len(kept)-1, 0)]
		} else if text != "." {
			kept = append(kept, segment)
		}
	}
	return strings.Join(kept, "/")
}

func isSlash(r rune) bool { return r == '/' || r == '\\' }

// plain marks the bytes that NormalPath keeps wherever they stand.
var plain = func() (plain [256]bool) {
	for c := byte('!'); c <= '~'; c++ {
		plain[c] = (c < 'A' || c > 'Z') && !strings.ContainsRune(`/.\%;?#`, rune(c))
	}
	return plain
}()

// normalPart returns the path of a request's target, without any query, if one pass shows that it
// needs no work. Most need none. For the rest it returns "".
func normalPart(target string) string {
	if target == "" || target[0] != '/' {
		return ""
	}
	end := 1
	for ; end < len(target); end++ {
		if c := target[end]; !plain[c] && (c != '/' && c != '.' || target[end-1] == '/') {
			break
		}
	}
	if end < len(target) && target[end] != '?' || end > 1 && target[end-1] == '/' {
		return ""
	}
	return target[:end]
}

// unescape decodes percent escapes. Unlike net/url it keeps a malformed one as text and carries
// on, as lenient servers do, so that one stray % cannot hide the rest.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	b := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		b = append(b, c)
	}
	return string(b)
}

func normalMethod(m string) string {
	if m == "GET" || m == "POST" {
		return m
	}
	return strings.ToUpper(m)
}

// NormalHost returns a host in lower case, without its port, brackets or final dot.
func NormalHost(h string) string { return strings.ToLower(strings.TrimSuffix(bareHost(h), ".")) }
