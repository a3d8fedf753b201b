package capacity

import "time"

// ages sums up how long the work in flight has taken so far, without a list of that work.
type ages struct {
	latencies
	at    time.Duration // when they were true
	epoch time.Duration // work that began before this is written off
}

func (a *ages) advance(now time.Duration) {
	if d := (now - a.at).Seconds(); d > 0 {
		a.at, a.sum, a.sumSq = now, a.sum+a.count*d, a.sumSq+(2*a.sum+a.count*d)*d
	}
}

// change counts a call in with 1, or out with -1.
func (a *ages) change(began time.Duration, by float64) {
	if began < a.epoch {
		return
	}
	a.advance(began)
	age := (a.at - began).Seconds()
	if a.latencies = a.plus(latencies{1, age, age * age}.times(by)); a.count == 0 {
		a.latencies = latencies{} // and the rounding errors with it
	}
}

// writeOff forgets the work in flight, which looks like streams that nobody marked.
func (a *ages) writeOff() { a.latencies, a.epoch = latencies{}, a.at+1 }
