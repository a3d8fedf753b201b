package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/decide/yamlfile"
)

func (r *Rule) costOf(req *Request) int64 {
	switch {
	case req.Preflight && r.excuses(req):
		return 0
	case r.CostName != "":
		amount, _ := findCost(req.Costs, r.CostName)
		return amount
	case r.Cost != 0 || req.Free:
		return r.Cost
	}
	return max(req.Cost, 1)
}

func (r *Request) hasCost(name string) bool {
	_, found := findCost(r.Costs, name)
	return found
}

func (r *Request) leavesOut(rule *Rule) bool {
	return r.CostsOnly && (rule.CostName == "" || !r.hasCost(rule.CostName)) || r.Only != nil && !r.Only(rule)
}

// checkCostNames refuses a request that has a rule's cost under the wrong name, since the rule
// would charge nothing and let everything pass.
func (s *ruleset) checkCostNames(met []Status, views []*Request) error {
	for i := range met {
		r := met[i].Rule
		if r.CostName == "" || r.Shadow || slices.ContainsFunc(views, func(v *Request) bool { return v.hasCost(r.CostName) }) {
			continue
		}
		if sent, found := s.sentInstead(r.CostName, views); found {
			return badRequest(fmt.Errorf("%w %.64q: rule %q charges %q, which the request lacks", ErrUnknownCost, sent, r.Name, r.CostName))
		}
	}
	return nil
}

// sentInstead finds the cost that stands in the place of a wanted one. Beside a cost that some rule
// charges, one that none does is taken for a spare unless it is nearly the wanted name.
func (s *ruleset) sentInstead(wanted string, views []*Request) (sent string, found bool) {
	anyCharged := false
	for _, view := range views {
		for _, c := range view.Costs {
			if s.costNames[c.Name] {
				anyCharged = true
			} else if sent, found = c.Name, true; nearly(sent, wanted) {
				return sent, true
			}
		}
	}
	return sent, found && !anyCharged
}

func nearly(sent, wanted string) bool {
	longer := len(sent) - len(wanted)
	return -1 <= longer && longer <= 1 && yamlfile.Distance(strings.ToLower(sent), strings.ToLower(wanted)) <= 1
}
