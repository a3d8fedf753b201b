package policy

import (
	"fmt"
	"slices"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/derive"
	"github.com/tidegate/tidegate/internal/decide/match"
	"github.com/tidegate/tidegate/internal/decide/rules"
)

// ruleset is one version of the file, ready to match requests. It never changes.
type ruleset struct {
	*rules.File
	source  Source
	rules   []*Rule
	mounted map[string][]*Rule     // by source
	all     []*Rule                // the file's and those mounted
	sources map[string]attr.Source // nil if there are none
	// ownSources are those among them that the program gave.
	ownSources map[string]attr.Source
	derived    *derive.Set
	byName     map[string]*Rule
	// byStoredName has each rule under the name of its bans and overrides.
	byStoredName map[string]*Rule
	informed     bool // its lineages were made with the store's at hand

	// Every match in the file is in one index, under its position in targets.
	index      match.Index
	targets    []target
	hasRooms   bool
	hasBans    bool // some rule bans those whom it refuses
	needsDone  bool // some rule does
	hasMonths  bool
	readsPath  bool
	keepsUsage bool
	requires   bool            // some rule has a required attribute
	costNames  map[string]bool // of the costs that rules charge

	credentialHeaders []string // sorted
}

// A target is what follows from a match.
type target struct {
	kind targetKind
	n    int // which plan, priority or rule
	// whole has the match and its exceptions, if the main index lacks their conditions on the body.
	whole *match.Index
}

type targetKind uint8

const (
	onDenyList targetKind = iota
	onAllowList
	onPlan
	hasPriority
	exceptedFromRule
	meetsRule
)

func newRuleset(source Source, o *options, tokens derive.Tokens) *ruleset {
	file := new(*source.File)
	file.Proxies.Trusted = slices.Concat(file.Proxies.Trusted, o.proxies)
	s := &ruleset{File: file, source: source, mounted: map[string][]*Rule{}, costNames: map[string]bool{}}
	s.addSources(o.sources, tokens)
	s.add(file.Deny, onDenyList, 0)
	s.add(file.Allow, onAllowList, 0)
	// Backwards, so that when several match, the first in the file is found last and wins.
	for i, members := range slices.Backward(file.Plans) {
		s.add(members.Match, onPlan, i)
	}
	for i, priority := range slices.Backward(file.Priorities) {
		s.add(priority.Match, hasPriority, i)
	}
	keys := map[string][]attr.Name{} // rules that share a key share its slice, by which hasKeyOf knows them
	for i, spec := range file.Rules {
		r := describe(spec, o.shadow || file.Shadow)
		s.noteDerived(r)
		key := s.derived.KeyOf(spec)
		names := fmt.Sprintf("%q", key)
		if o.outbound && !r.Shadow && isPlainRate(spec) {
			r.Paced, r.NeedsDone = true, true // so that the front end keeps the decision at hand
		}
		if keys[names] == nil {
			keys[names] = key
		}
		if r.CostName != "" {
			s.costNames[r.CostName] = true
		}
		r.position, r.key = i, keys[names]
		s.rules, s.hasRooms = append(s.rules, r), s.hasRooms || r.WaitingRoom
		s.hasBans, s.needsDone = s.hasBans || spec.Ban != nil, s.needsDone || r.NeedsDone
		s.add(spec.Match, meetsRule, i)
		s.noteCredentials(slices.Concat(spec.Key, spec.Queue.Fair)...)
	}
	return s
}

// add files a match. For a rule's, it files the rule's exceptions first.
func (s *ruleset) add(m rules.Match, kind targetKind, n int) {
	var except rules.Match
	optional := kind == meetsRule && s.rules[n].Shadow
	if kind == meetsRule {
		except = s.rules[n].spec.Except
		s.file(&s.index, len(s.targets), slices.DeleteFunc(slices.Clone(except), s.needsBody), optional)
		s.targets = append(s.targets, target{kind: exceptedFromRule, n: n})
	}
	t := target{kind: kind, n: n}
	if slices.ContainsFunc(slices.Concat(m, except), s.needsBody) {
		t.whole = new(match.Index)
		s.file(t.whole, wholeMatch, m, optional)
		s.file(t.whole, wholeExcept, except, optional)
		m = s.withoutBody(m)
	}
	s.file(&s.index, len(s.targets), m, optional)
	s.targets = append(s.targets, t)
}

func (s *ruleset) file(index *match.Index, id int, m rules.Match, optional bool) {
	for _, conditions := range m {
		if optional {
			index.AddOptional(id, conditions)
		} else {
			index.Add(id, conditions)
		}
		for _, c := range conditions {
			s.noteCredentials(c.Attr)
			s.readsPath = s.readsPath || c.Attr.Kind == attr.Path
		}
	}
}

// respell returns a key that was typed with no rule in the spelling that requests give it. It is
// taken for an Authorization value if it looks like one, or if no other key starts with free text.
func (s *ruleset) respell(key string) string {
	authorization, other := false, false
	for _, r := range s.rules {
		if len(r.key) > 0 && r.key[0].IsAuthorization() {
			authorization = true
		} else if len(r.key) > 0 && r.key[0].Kind >= attr.Custom {
			other = true
		}
	}
	if authorization && (!other || attr.HasKnownScheme(key)) {
		return attr.NormalAuthorization(key)
	}
	return key
}
