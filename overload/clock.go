package overload

import "time"

// stopwatch returns a function that gives the time since this call, by clock
// or, if that is nil, by the monotonic clock.
func stopwatch(clock func() time.Time) func() time.Duration {
	if clock == nil {
		start := time.Now()
		return func() time.Duration { return time.Since(start) }
	}
	start := clock()
	return func() time.Duration { return clock().Sub(start) }
}
