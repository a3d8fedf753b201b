package rules

import (
	"github.com/tidegate/tidegate/internal/yamlfile"
)

var (
	topSection = yamlfile.Section{Name: "the top level", Fields: []string{
		"rules", "trusted_proxies", "client_ip_header", "ipv6_prefix", "shadow", "allow", "deny", "plans", "priorities",
	}}
	ruleSection = yamlfile.Section{Name: "a rule", Fields: []string{
		"name", "match", "except", "key", "limit", "burst", "algorithm", "cells", "timezone", "cost", "plans",
		"on_store_error", "lease", "shadow", "refund_on", "ban", "warm_up", "adaptive",
		"concurrency", "fleet_concurrency", "queue", "breaker", "fallback",
	}}
	planSection         = yamlfile.Section{Name: "a plan", Fields: []string{"limit", "burst"}}
	banSection          = yamlfile.Section{Name: "ban", Fields: []string{"after", "for", "max", "decay"}}
	queueSection        = yamlfile.Section{Name: "queue", Fields: []string{"size", "wait"}}
	adaptiveSection     = yamlfile.Section{Name: "an adaptive limit", Fields: []string{"min", "max"}}
	adaptiveRateSection = yamlfile.Section{Name: "an adaptive rate", Fields: []string{"min"}}
	breakerSection      = yamlfile.Section{Name: "breaker", Fields: []string{"failures", "slow", "window", "min_requests", "open_for", "probes"}}
	fallbackSection     = yamlfile.Section{Name: "fallback", Fields: []string{"status", "body", "content_type", "headers", "stale", "handler"}}

	sections = []yamlfile.Section{
		{Name: "a rule's match or key", Fields: builtIn},
		ruleSection, topSection, queueSection, banSection, breakerSection, fallbackSection,
	}
)
