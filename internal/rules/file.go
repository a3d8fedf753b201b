// Package rules reads a rules file into checked, plain data.
package rules

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/textproto"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidegate/tidegate/internal/attr"
)

// Limits on a rules file.
const (
	MaxBytes      = 4 << 20 // also with its aliases written out
	MaxRules      = 10_000
	maxDepth      = 32
	maxAttributes = 16 // in one key or one match
)

// File is a rules file.
type File struct {
	Proxies     attr.Proxies
	IPv6Prefix  int
	Shadow      bool
	Allow, Deny Match
	Plans       []Members
	Priorities  []Priority
	Rules       []*Rule
}

// Members says which requests are on a plan.
type Members struct {
	Plan  string
	Match Match
}

// Parse reads a rules file. Its error joins an [Error] for each fault, with name as the file.
func Parse(name string, data []byte) (*File, error) {
	root, err := document(name, data)
	if err != nil {
		return nil, err
	}
	r := &reader{file: name, budget: MaxBytes}
	if err := r.measure(root, 0); err != nil {
		return nil, err
	}
	f := r.top(root)
	if err := r.err(); err != nil {
		return nil, err
	}
	return f, nil
}

// ForLimit returns the file with one rule that applies a limit to each client address.
func ForLimit(limit string) (*File, error) {
	data, err := yaml.Marshal(map[string]any{"rules": map[string]string{"name": "per-client", "key": "ip", "limit": limit}})
	if err != nil {
		return nil, err
	}
	f, err := Parse("", data)
	if fault, ok := errors.AsType[*Error](err); ok {
		return nil, errors.New(fault.Cause)
	}
	return f, err
}

var yamlFault = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// document returns the root of the one YAML document in data.
func document(name string, data []byte) (root *yaml.Node, err error) {
	if len(data) > MaxBytes {
		return nil, &Error{name, 0, fmt.Sprintf("the file is over %d MiB", MaxBytes>>20)}
	}
	decoder := yaml.NewDecoder(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop)))
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Error{name, 0, "the file is empty; it needs a list of rules"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(name, err)
		case doc.Content[0].Tag == "!!null":
		case root != nil:
			return nil, &Error{name, doc.Line, "a second YAML document starts here; put all rules in one list"}
		default:
			root = doc.Content[0]
		}
	}
}

func syntaxError(name string, err error) *Error {
	fault := &Error{File: name, Cause: err.Error()}
	if parts := yamlFault.FindStringSubmatch(fault.Cause); parts != nil {
		fault.Line, _ = strconv.Atoi(parts[1]) // stays 0 if the parser names no line
		fault.Cause = "not valid YAML: " + fault.Cause[len(parts[0]):]
	}
	return fault
}

func (r *reader) top(n *yaml.Node) *File {
	f := r.fields(n, topSection)
	file := &File{
		Proxies: attr.Proxies{
			Trusted: get(f, "trusted_proxies", r.networks, nil),
			Header:  get(f, "client_ip_header", r.headerName, "X-Forwarded-For"),
		},
		IPv6Prefix: get(f, "ipv6_prefix", between(r, 1, 128), 64),
		Shadow:     get(f, "shadow", r.boolean, false),
		Allow:      get(f, "allow", r.match, nil),
		Deny:       get(f, "deny", r.match, nil),
		Priorities: get(f, "priorities", r.priorities, nil),
		Rules:      get(f, "rules", r.rules, nil),
	}
	// An explicit [] is meant. A bare "rules:" is more likely a file cut short.
	if len(r.errs) == 0 && (f["rules"] == nil || resolve(f["rules"]).Tag == "!!null") {
		r.fail(n, "the file has no rules")
	}
	if f["plans"] != nil {
		file.Plans = r.members(f["plans"], file.Rules)
	}
	return file
}

func (r *reader) networks(n *yaml.Node) (networks []netip.Prefix) {
	for _, item := range list(n) {
		networks = append(networks, parsed(r, item, attr.ParseNetwork))
	}
	return networks
}

var headerForm = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

func (r *reader) headerName(n *yaml.Node) string {
	return parsed(r, n, func(s string) (string, error) {
		if !headerForm.MatchString(s) {
			return "", fmt.Errorf("%.64q is not the name of a header", s)
		}
		return textproto.CanonicalMIMEHeaderKey(s), nil
	})
}

func (r *reader) members(n *yaml.Node, rules []*Rule) (members []Members) {
	known := map[string]bool{}
	for _, rule := range rules {
		for plan := range rule.Plans {
			known[plan] = true
		}
	}
	for _, p := range r.pairs(n, "plans") {
		plan := PlanName(p.name.Value)
		if !known[plan] {
			r.fail(p.name, "no rule has a limit for plan %.64q in its own plans", p.name.Value)
		}
		members = append(members, Members{plan, r.match(p.value)})
	}
	return members
}
