package llm

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/policy"
)

const (
	// shortestCap is the lowest that a call's output cap is ever put.
	shortestCap = 256
	// longWait is the most that an SDK is asked to sleep.
	longWait = time.Minute
	// holdWait is the least wait for other calls to end. Up to as much again is added, so that callers do not return together.
	holdWait = time.Second
	// sparseBytes is more than ordinary text has to a token.
	sparseBytes = 8
	// usualMediaTokens is about what a photograph costs.
	usualMediaTokens = 1500
)

// most returns the usage of the call with so much input and so high a cap, at the dearest rate that it may pay.
func (c *Call) most(in, outputCap int64) usage {
	var u usage
	if c.dialect.caps != nil {
		u.output = (outputCap + c.extraOutput) * c.copies
	}
	switch p := &c.price; {
	case c.writesForAnHour && p.CacheWriteHour > max(p.Input, p.CacheWrite, p.CachedInput):
		u.cacheWriteHour = in
	case c.writesCache && p.CacheWrite > max(p.Input, p.CachedInput):
		u.cacheWrite = in
	case p.CachedInput > p.Input:
		u.cacheRead = in
	default:
		u.plainInput = in
	}
	return u
}

// costUnder returns what a rule would charge for so much input and so high a cap.
func (c *Call) costUnder(s *policy.Status, in, outputCap int64) int64 {
	return c.most(in, outputCap).cost(s.Rule.CostName, &c.price)
}

// highestCap returns the highest, up to the call's own, that fits in what a limit has left, or 0.
func (c *Call) highestCap(s *policy.Status, in, left int64) int64 {
	return int64(sort.Search(int(c.outputCap), func(i int) bool { return c.costUnder(s, in, int64(i)+1) > left }))
}

// lowestCap returns the lowest output cap with which the call may go ahead.
func (c *Call) lowestCap() int64 {
	if c.statesCap && !c.rules.LLM.LowerCap {
		return c.outputCap
	}
	return min(c.outputCap, max(shortestCap, c.leastCap))
}

// everFits reports whether a limit of which nothing is used has room for the call with so much input.
func (c *Call) everFits(s *policy.Status, in int64) bool {
	return c.costUnder(s, in, c.lowestCap()) <= s.Capacity
}

// fit returns the output cap with which a call with so much input may go ahead if a limit has so much left.
func (c *Call) fit(s *policy.Status, in, left int64) (outputCap int64, ok bool) {
	var needed int64 // of the limit, for the call to go ahead with a lower cap
	switch whole := c.costUnder(s, in, c.outputCap); {
	case whole <= left:
		return c.outputCap, true
	case whole <= s.Capacity && s.RetryAfter <= longWait:
		return 0, false // a short wait is better than a short answer
	case s.Window <= longWait:
		needed = s.Capacity / 2
	default:
		needed = s.Capacity / 25
	}
	outputCap = c.highestCap(s, in, left)
	return outputCap, left >= needed && outputCap >= c.lowestCap()
}

func (c *Call) fits(s *policy.Status, in, left int64) bool {
	_, ok := c.fit(s, in, left)
	return ok
}

// mayFit reports whether a status is a refusal that depends on the call's bound.
func (c *Call) mayFit(s *policy.Status) bool {
	return c.dialect != nil && s.Reason == policy.OverLimit && !s.IsShut() && slices.Contains(rules.ModelCosts, s.Rule.CostName)
}

// roomSoon returns what a limit may have left once the calls under way have ended.
func roomSoon(s *policy.Status) int64 { return min(s.Room+s.Held, s.Capacity) }

// refit implements [policy.Request.Refit]. A bound is mostly far above the real cost, so to refuse by
// it alone would shut some calls out for good. It tries a closer figure for the input, then a lower
// output cap, and then corrects the waits of the refusal.
func (c *Call) refit(limits []policy.Status) ([]policy.Cost, error) {
	var refusals []*policy.Status
	for i := range limits {
		if s := &limits[i]; s.Refused() && !s.Shadow {
			refusals = append(refusals, s)
		}
	}
	if c.isWorthCounting(refusals) && (c.rules.LLM.Key == nil || c.isVouchedFor(limits)) {
		before := c.input
		if err := c.recount(refusals); err != nil {
			return nil, err
		}
		if c.input < before {
			return c.holds(), nil
		}
	}
	if outputCap, ok := c.fitAll(refusals); ok && outputCap < c.sentCap {
		c.sentCap = outputCap
		return c.holds(), nil
	}
	for _, s := range refusals {
		c.advise(s)
	}
	return nil, nil
}

// needsCount reports whether a limit shuts the call out by its bytes, for longer than is worth waiting.
func (c *Call) needsCount(s *policy.Status) bool {
	return !c.recounted && (!c.everFits(s, c.input) || s.RetryAfter > longWait && !c.fits(s, c.input, roomSoon(s)))
}

// mayFitByCount reports whether a count could well let the call into what a limit has left.
func (c *Call) mayFitByCount(s *policy.Status, left int64) bool {
	// Some texts have even fewer tokens, so with half of the limit left any prompt is worth a count.
	return c.fits(s, c.input/sparseBytes, left) || left >= s.Capacity/2 && c.fits(s, 0, left)
}

func (c *Call) isWorthCounting(refusals []*policy.Status) bool {
	return !slices.ContainsFunc(refusals, func(s *policy.Status) bool { return !c.mayFit(s) || !c.mayFitByCount(s, s.Room) }) &&
		slices.ContainsFunc(refusals, c.needsCount)
}

// recount lowers the call's input to what the upstream counts. Where it cannot, an estimate stands in,
// but only for a call that would otherwise never go ahead.
func (c *Call) recount(refusals []*policy.Status) error {
	c.recounted = true
	mayGuess := slices.ContainsFunc(refusals, func(s *policy.Status) bool { return !c.everFits(s, c.input) })
	text, err := c.count(refusals[0].Key())
	switch {
	case errors.Is(err, errNotCounted):
		if c.uncounted = err; !mayGuess {
			return nil
		}
		text = c.estimateText()
	case err != nil:
		return err
	}
	perMedia := c.rules.LLM.MediaTokens
	if mayGuess {
		perMedia = min(perMedia, usualMediaTokens)
	}
	c.input = min(c.input, text+c.media*perMedia)
	return nil
}

// fitAll returns the output cap with which the call may pass every limit that refused it.
func (c *Call) fitAll(refusals []*policy.Status) (outputCap int64, ok bool) {
	outputCap = c.outputCap
	for _, s := range refusals {
		// While other calls hold much, what is left says little of what will be.
		if !c.mayFit(s) || s.Degraded || s.Held > s.Room/10 {
			return 0, false
		}
		fitting, ok := c.fit(s, c.input, s.Room)
		if !ok {
			return 0, false
		}
		outputCap = min(outputCap, fitting)
	}
	return outputCap, true
}

// advise corrects a refusal's wait by what only the call knows.
func (c *Call) advise(s *policy.Status) {
	if !c.mayFit(s) || s.Degraded {
		return
	}
	least := c.input // that the prompt may prove to have
	if !c.recounted {
		least = 0
	}
	switch left := roomSoon(s); {
	case !c.everFits(s, least):
		s.NeverFits = true
	case c.fits(s, c.input, left) || c.needsCount(s) && c.mayFitByCount(s, left):
		s.RetryAfter = min(s.RetryAfter, holdWait+rand.N(holdWait))
	case s.ResetAfter > 0:
		s.RetryAfter = min(s.RetryAfter, s.ResetAfter) // a cost above the capacity is told a whole period
	}
}
