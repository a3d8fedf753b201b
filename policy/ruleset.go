package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidegate/tidegate/internal/attr"
	"github.com/tidegate/tidegate/internal/match"
	"github.com/tidegate/tidegate/internal/rules"
)

// ruleset is one version of the file, ready to match requests. It never changes.
type ruleset struct {
	*rules.File
	name   string
	rules  []*Rule
	byName map[string]*Rule

	// Every match in the file is in one index, under its position in targets.
	index     match.Index
	targets   []target
	readsPath bool
	listsRead map[listAttribute]bool
}

// listAttribute is an attribute of the caller's that one of the lists at the top of the file reads.
type listAttribute struct{ list, attribute string }

var listNames = map[targetKind]string{onDenyList: "deny", onAllowList: "allow", onPlan: "plans", hasPriority: "priorities"}

// A target is what follows from a match.
type target struct {
	kind targetKind
	n    int // which plan, priority or rule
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

func newRuleset(name string, file *rules.File, o *options) *ruleset {
	file.Proxies.Trusted = append(file.Proxies.Trusted, o.proxies...)
	s := &ruleset{File: file, name: name, byName: map[string]*Rule{}, listsRead: map[listAttribute]bool{}}
	s.add(file.Deny, onDenyList, 0)
	s.add(file.Allow, onAllowList, 0)
	// Backwards, so that when several match, the first in the file is found last and wins.
	for i, members := range slices.Backward(file.Plans) {
		s.add(members.Match, onPlan, i)
	}
	for i, priority := range slices.Backward(file.Priorities) {
		s.add(priority.Match, hasPriority, i)
	}
	keys := map[string][]attr.Name{} // rules that share a key share its cache line
	for i, spec := range file.Rules {
		s.add(spec.Except, exceptedFromRule, i)
		s.add(spec.Match, meetsRule, i)
		r := describe(spec, o.shadow || file.Shadow)
		names := strings.Join(r.Key, " ")
		if keys[names] == nil {
			keys[names] = spec.Key
		}
		r.position, r.key = i, keys[names]
		s.rules, s.byName[r.Name] = append(s.rules, r), r
	}
	return s
}

func (s *ruleset) add(m rules.Match, kind targetKind, n int) {
	for _, conditions := range m {
		s.index.Add(len(s.targets), conditions)
		for _, c := range conditions {
			s.readsPath = s.readsPath || c.Attr.Kind == attr.Path
			if list, ok := listNames[kind]; ok && c.Attr.Kind == attr.Custom {
				s.listsRead[listAttribute{list, c.Attr.String()}] = true
			}
		}
	}
	s.targets = append(s.targets, target{kind, n})
}

// Match fills d.Limits with the rules that a request meets, and their keys, and decides nothing.
// The outcome is Denied for a request on the deny list, and otherwise Allowed.
func (p *Policy) Match(req *Request, d *Decision) error {
	d.reset(p)
	return d.gather(req, 0)
}

// gather adds a status for each rule that the nth request meets.
func (d *Decision) gather(req *Request, n int) error {
	if err := req.read(&d.values); err != nil {
		return err
	}
	var path string
	var others []string
	if d.set.readsPath {
		path, others = d.values.Paths()
	}
	d.outlasts = req.OutlastsContext
	start := len(d.Limits)
	d.values.Pick = attr.First
	plan := d.meet(path)
	for _, other := range others {
		d.meetAlso(other, start)
	}
	if d.values.Disputed {
		d.values.Pick = attr.Last
		for _, reading := range append([]string{path}, others...) {
			d.meetAlso(reading, start)
		}
	}
	d.values.Pick = attr.Neither
	if req.CostsOnly {
		d.Limits = d.Limits[:start+len(slices.DeleteFunc(d.Limits[start:], func(s Status) bool {
			_, named := findCost(req.Costs, s.Rule.CostName)
			return !named || s.Rule.CostName == ""
		}))]
	}
	for i := start; i < len(d.Limits); i++ {
		s := &d.Limits[i]
		s.Request, s.mode, s.Shadow, s.Cost = n, req.Mode, s.Rule.Shadow, s.Rule.costOf(req)
		if s.Rule.Plans != nil {
			s.Plan = cmp.Or(d.values.Get(attr.Name{Kind: attr.Custom, Field: "plan"}), plan)
		}
		if err := d.setKey(s); err != nil {
			return err
		}
	}
	if d.policy.general.HasBans() && req.Mode != Refund {
		d.banAddress(d.Limits[start:])
	}
	return nil
}

// meetAlso adds another reading of a request on whose meaning servers disagree, to the statuses from
// start on. Such a request meets the rules of every reading, at the lowest of their priorities.
func (d *Decision) meetAlso(path string, start int) {
	priority := d.priority
	d.priority = 0
	d.meet(path)
	d.priority = min(d.priority, priority)
	met := d.Limits[start:]
	slices.SortFunc(met, func(a, b Status) int { return a.Rule.position - b.Rule.position })
	d.Limits = d.Limits[:start+len(slices.CompactFunc(met, func(a, b Status) bool { return a.Rule == b.Rule }))]
}

// meet applies the matches that hold for one reading of the request, and returns the plan among them.
func (d *Decision) meet(path string) (plan string) {
	excepted := -1
	for _, id := range d.set.index.Find(&d.search, &d.values, path) {
		switch t := d.set.targets[id]; t.kind {
		case onDenyList:
			d.Outcome = Denied
			return ""
		case onAllowList:
			return ""
		case onPlan:
			plan = d.set.Plans[t.n].Plan
		case hasPriority:
			d.priority = d.set.Priorities[t.n].Rank
		case exceptedFromRule:
			excepted = t.n
		case meetsRule:
			if t.n != excepted {
				d.Limits = append(d.Limits, Status{}) // which is quicker than copying one in
				d.Limits[len(d.Limits)-1].Rule = d.set.rules[t.n]
			}
		}
	}
	return plan
}

func (r *Rule) costOf(req *Request) int64 {
	if r.CostName != "" {
		amount, _ := findCost(req.Costs, r.CostName)
		return amount
	}
	if req.Free {
		return r.Cost
	}
	return cmp.Or(r.Cost, req.Cost, 1)
}

func (d *Decision) setKey(s *Status) error {
	key, first := d.key(s.Rule.key)
	if len(key) > MaxKeyBytes {
		return badRequest(fmt.Errorf("%w: the key of rule %q is over %d bytes", ErrTooLarge, s.Rule.Name, MaxKeyBytes))
	}
	s.key, s.shard = key, key[:first]
	return nil
}

// key returns the request's key for some attributes, and the length of its first part. Its bytes
// change when the decision is filled again, so whatever keeps a key copies it.
func (d *Decision) key(names []attr.Name) (key string, first int) {
	start := len(d.keys)
	d.keys, first = d.values.AppendKey(d.keys, names, d.set.IPv6Prefix)
	return unsafe.String(unsafe.SliceData(d.keys[start:]), len(d.keys)-start), first
}
