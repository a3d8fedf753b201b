// Package capacity estimates how much work a service can take, from how long
// its work takes. Time is an argument, and there are no locks and no I/O.
//
// Inside the package, times and latencies are seconds in floating point.
package capacity

import "time"

// Brief is the latency below which it shows if each piece of work is timed or made to yield.
const Brief = 100 * time.Microsecond

// Sample is one piece of work that ended.
type Sample struct {
	Latency time.Duration
	Result  Result
}

// stream reports whether the work was more likely a stream than a request whose caller lost patience.
func (s Sample) stream(usual float64) bool {
	return s.Result == Abandoned && s.Latency.Seconds() > streamTime(usual)
}

// streamTime is how long a request may last among others that take the usual time.
func streamTime(usual float64) float64 { return max(5, 10*usual) }

// Result is how work ended. Package overload converts its Outcome, so the two keep one order.
type Result uint8

// Only work that succeeded counts towards throughput and the base latency.
const (
	Succeeded Result = iota
	Failed
	Abandoned
)

// Pressure is CPU and memory use as shares of their limits, or 0 if unknown.
type Pressure struct{ CPU, Memory float64 }

// Gauge reports the pressure at a time. It is asked about once a window.
type Gauge func(now time.Duration) Pressure

func (p Pressure) cpuBound() bool    { return p.CPU >= 0.9 }
func (p Pressure) memoryBound() bool { return p.Memory >= 0.95 }
