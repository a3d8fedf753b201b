package policy

import (
	"fmt"
	"maps"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/rules"
)

// Reload replaces the rules in one step, while decisions go on. A rule that keeps its name and
// its key keeps what was used and what is in flight, but a limit of under ten minutes starts fresh
// with another algorithm or period. The log names what starts fresh. After an error the old rules
// stay in force.
func (p *Policy) Reload(name string, data []byte) error { return p.reload(ParseSource(name, data)) }

// ReloadFile is [Policy.Reload] with the contents of a file.
func (p *Policy) ReloadFile(path string) error { return p.reload(ReadSource(path)) }

// Reloads is the history of [Policy.Reload].
type Reloads struct {
	Succeeded, Failed int64
	// LoadedAt is when the rules in force were read.
	LoadedAt time.Time
	// Err is the error of the last reload, or nil if that succeeded.
	Err error
}

func (p *Policy) reload(source Source, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.origin.noteNamed(source.File); err == nil {
		err = p.install(source)
	}
	if p.reloads.Err = err; err != nil {
		p.reloads.Failed++
	} else {
		p.reloads.Succeeded++
	}
	return err
}

// Require holds the rules to a condition of the program's own. It returns the first error that
// check has for a rule in force. If there is none, every later reload has to pass check too.
// A front end declares what it can enforce with [Policy.Attach].
func (p *Policy) Require(check func(*Rule) error) error {
	return p.require(func(s *ruleset) error {
		for _, r := range s.rules {
			if err := check(r); err != nil {
				return s.fault(r, err)
			}
		}
		return nil
	})
}

func (p *Policy) require(check func(*ruleset) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := check(p.current.Load()); err != nil {
		return err
	}
	p.required = append(p.required, check)
	return nil
}

func (s *ruleset) fault(r *Rule, err error) error {
	return &FileError{File: s.source.Name, Line: r.Line, Cause: fmt.Sprintf("rule %q: %v", r.Name, err)}
}

// retired is a rule that a reload removed. Its state is kept for a while, because a file that is
// read half-written can be valid and merely lack its last rules.
type retired struct {
	rule *Rule
	at   time.Time
}

const keepRetired = 10 * time.Minute

// install puts a file in force. Until nothing can fail any more, it changes nothing.
func (p *Policy) install(source Source) error {
	now := p.now()
	maps.DeleteFunc(p.retired, func(_ string, r retired) bool { return now.Sub(r.at) > keepRetired })
	old, previous := p.current.Load(), maps.Clone(p.retired)
	tokens := p.tokensFor(source.File)
	set := newRuleset(source, &p.options, tokens)
	if old != nil {
		set.mounted = old.mounted
		for _, r := range old.rules {
			previous[r.Name] = retired{r, now}
		}
	}

	set.informed = p.hasStoredLineages()
	for _, r := range set.rules {
		p.traceLineage(r, previous[r.Name].rule, set.informed, now)
		if err := p.equip(set, r, previous[r.Name].rule); err != nil {
			return set.fault(r, err)
		}
		delete(previous, r.Name)
	}
	set.list()
	receiver, err := p.equipUsage(set)
	if err != nil {
		return err
	}
	for _, check := range p.required {
		if err := check(set); err != nil {
			return err
		}
	}

	for _, r := range set.rules {
		p.configureGuards(r)
	}
	p.startUsage(set, receiver)
	p.followKeys(tokens.Keys)
	p.retired, p.reloads.LoadedAt = previous, now
	p.current.Store(set)
	if old != nil {
		p.forgetSecrets(old, set)
	}
	p.logEdits(old, set)
	p.saver.wake()
	return nil
}

// forgetSecrets drops the keys of bans and overrides that may be credentials, once no rule says so
// any more. Lists would otherwise show them unmasked.
func (p *Policy) forgetSecrets(old, set *ruleset) {
	lost := map[string]bool{}
	for _, r := range old.all {
		if next := set.byStoredName[r.storedAs]; r.Secret && (next == nil || !next.Secret) {
			lost[r.storedAs] = true
		}
	}
	if len(lost) > 0 {
		p.records.ForgetKeys(func(rule, key string) bool {
			if rule != "" {
				return lost[rule]
			}
			_, _, isAddress := attr.NormalKey(key, byAddress, old.IPv6Prefix)
			return !isAddress
		})
	}
}

// equip gives a rule its state, taking over what it can from old, its namesake before a reload.
func (p *Policy) equip(set *ruleset, r, old *Rule) error {
	if old == nil {
		old = &Rule{spec: new(rules.Rule)}
	}
	counted := old
	if old.storedAs != r.storedAs {
		counted = new(Rule)
	}
	r.records = p.records.Scope(r.storedAs)
	if err := p.equipMonths(set, r, counted); err != nil {
		return err
	}
	if err := p.equipQuotas(r, counted); err != nil {
		return err
	}
	if err := p.equipBan(r, counted); err != nil {
		return err
	}
	if err := p.equipHolds(set, r, counted); err != nil {
		return err
	}
	if err := p.equipRoom(r, counted); err != nil {
		return err
	}
	if err := p.equipScale(r, old); err != nil {
		return err
	}
	return p.equipGuards(set, r, old)
}
