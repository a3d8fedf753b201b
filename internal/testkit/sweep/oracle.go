package sweep

import (
	"math"
	"time"

	"github.com/tidegate/tidegate/overload"
)

// The odds against a healthy service at which the oracle acts. One surge in a hundred may be shed,
// but a first sight of slow calls is what every start looks like, and must be shed far more seldom.
const surgeOdds, startOdds = 100, 10_000

// RunOracle is Run behind a limiter that knows all but the future. It knows when the load rises, how
// many workers there are, which calls need one, and how their latencies vary. It sets the right limit
// as soon as the calls that came back make a queue far likelier than a service with workers to spare.
//
// That is a test of the likelihood ratio, so no limiter that errs as seldom can be expected to act sooner.
func (c Case) RunOracle() Result {
	s := newService(c)
	limiter, _ := overload.New(overload.Config{Limit: math.MaxInt32, Clock: s.clock})
	told := false
	s.admit = func(st stream) (overload.Slot, error) {
		if !st.pooled {
			return overload.Slot{}, nil
		}
		if !told && s.now >= s.onset && s.looksQueued() {
			told = true
			_ = limiter.Configure(overload.Config{Limit: c.Workers + c.Workers/4 + 1}) // which is valid
		}
		return limiter.Try(overload.Request{Class: st.class()})
	}
	s.run()
	return s.result
}

// looksQueued compares the true story of the calls since the onset with the likeliest one without a queue.
// If such calls are new, that one is free to have them take longer, and vary more.
func (s *service) looksQueued() bool {
	truth := s.likelihood(s.Irregular, s.Latency, func(c *call) time.Duration { return c.began })
	arrived := func(c *call) time.Duration { return c.arrived }
	if !s.Sudden {
		return truth-s.likelihood(s.Irregular, s.Latency, arrived) > math.Log(surgeOdds)
	}
	healthy := math.Inf(-1)
	for mean := s.Latency; mean < 20*s.Latency; mean += mean / 10 {
		healthy = max(healthy, s.likelihood(s.Irregular, mean, arrived), s.likelihood(true, mean, arrived))
	}
	return truth-healthy > math.Log(startOdds)
}

// likelihood is the logarithm of the chance of what has been seen, if each call's work began at the given time.
func (s *service) likelihood(irregular bool, mean time.Duration, began func(*call) time.Duration) (sum float64) {
	for _, c := range s.sinceOnset {
		done := c.began+c.work <= s.now
		x := max(float64(min(c.began+c.work, s.now)-began(c)), 0) / float64(mean)
		scale := float64(s.Latency) / float64(mean)
		switch {
		case irregular && done:
			sum += math.Log(4*x*scale) - 2*x
		case irregular:
			sum += math.Log1p(2*x) - 2*x
		case !done:
			sum += math.Log(min(max(5*(1.1-x), 0), 1))
		case x < 0.9 || x > 1.1:
			return math.Inf(-1)
		default:
			sum += math.Log(5 * scale)
		}
	}
	return sum
}
