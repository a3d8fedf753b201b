package rules

import (
	"fmt"
	"slices"
	"strings"
)

// A section is a kind of map in the file, with the fields that it allows.
type section struct {
	name   string
	fields []string
}

var (
	topSection = section{"the top level", []string{
		"rules", "trusted_proxies", "client_ip_header", "ipv6_prefix", "shadow", "allow", "deny", "plans", "priorities",
	}}
	ruleSection = section{"a rule", []string{
		"name", "match", "except", "key", "limit", "burst", "algorithm", "cells", "timezone", "cost", "plans",
		"on_store_error", "lease", "shadow", "refund_on", "ban", "warm_up", "adaptive",
		"concurrency", "fleet_concurrency", "queue", "breaker", "fallback",
	}}
	planSection     = section{"a plan", []string{"limit", "burst"}}
	banSection      = section{"ban", []string{"after", "for", "max", "decay"}}
	queueSection    = section{"queue", []string{"size", "wait"}}
	adaptiveSection = section{"an adaptive limit", []string{"min", "max"}}
	breakerSection  = section{"breaker", []string{"failures", "slow", "window", "min_requests", "open_for", "probes"}}
	fallbackSection = section{"fallback", []string{"status", "body", "content_type", "headers", "stale", "handler"}}

	sections = []section{ruleSection, topSection, queueSection, banSection, breakerSection, fallbackSection}
)

// hint says what to write in place of an unknown field.
func (s section) hint(name string) string {
	if slices.Contains(builtIn, name) {
		return "it belongs in a rule's match or key"
	}
	for _, other := range sections {
		if slices.Contains(other.fields, name) {
			return "it belongs in " + other.name
		}
	}
	return suggest(name, s.fields)
}

// suggest names the valid word nearest to a wrong one, and lists them all if none is close.
func suggest(word string, valid []string) string {
	best, edits := nearest(word, valid)
	if edits <= max(2, len(word)/3) {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return fmt.Sprintf("the nearest is %q, of %s", best, strings.Join(valid, ", "))
}

func nearest(word string, valid []string) (best string, edits int) {
	word = word[:min(len(word), 64)]
	best = slices.MinFunc(valid, func(a, b string) int { return distance(word, a) - distance(word, b) })
	return best, distance(word, best)
}

// distance counts the insertions, deletions, replacements and swaps that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
