package overload

import (
	"cmp"
	"time"
)

// An estimator says what the overall limit is; the Limiter enforces it. Its
// methods are called under the Limiter's lock, and working leaves out streams.
type estimator interface {
	limit(streams int) int
	arrived(now time.Duration, working int)
	finished(now, held time.Duration, outcome Outcome, working int)
}

// fixed is the estimator that has made up its mind.
type fixed int

func (f fixed) limit(int) int                               { return int(f) }
func (fixed) arrived(time.Duration, int)                    {}
func (fixed) finished(_, _ time.Duration, _ Outcome, _ int) {}

func (l *Limiter) estimatorFor(cfg Config) estimator {
	if cfg.Adaptive == nil {
		return fixed(cmp.Or(cfg.Limit, unlimited))
	}
	_, ceiling := cfg.Adaptive.bounds()
	return fixed(ceiling)
}
