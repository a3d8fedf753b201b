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
	if normal := normalPart(p); p != "" && len(normal) == len(p) {
		return normal, nil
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

// What a byte of a target means to [normalPart].
const (
	needsWork     = 1 << iota // wherever it stands
	capital                   // which needs only lowering
	oddAfterSlash             // a slash or a dot
	startsQuery
	slash = oddAfterSlash << 2
)

var byteKinds = func() (kinds [256]uint8) {
	for c := range kinds {
		if c < '!' || c > '~' || strings.ContainsRune(`\%;#`, rune(c)) {
			kinds[c] = needsWork
		} else if 'A' <= c && c <= 'Z' {
			kinds[c] = capital
		}
	}
	kinds['/'], kinds['.'], kinds['?'] = slash|oddAfterSlash, oddAfterSlash, startsQuery
	return kinds
}()

// normalPart returns the path of a request's target, in lower case and without any query, if one pass
// shows that it needs no other work. Most need none. For the rest it returns "".
func normalPart(target string) string {
	if target == "" || target[0] != '/' {
		return ""
	}
	// It does not branch on slashes, since a processor cannot predict where they stand.
	var found, last uint8
	for i := range len(target) {
		kind := byteKinds[target[i]]
		if kind == startsQuery {
			target = target[:i]
			break
		}
		found, last = found|kind&(needsWork|capital|last>>2&oddAfterSlash), kind
	}
	switch {
	case found&^capital != 0 || last&slash != 0 && len(target) > 1:
		return ""
	case found == capital:
		return strings.ToLower(target)
	}
	return target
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
