package capacity_test

// Package overload tests the estimators against simulated services. These tests
// cover what it cannot inject: CPU and memory.

import (
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/overload/capacity"
)

// machine is a service of 50 workers that take 10 ms each.
type machine struct {
	now      time.Duration
	pressure capacity.Pressure
	calls    []call // in flight, in order
	lastEnd  time.Duration
}

const workers, service = 50, 10 * time.Millisecond

type call struct {
	start, end time.Duration
	class      *capacity.Class
}

func (m *machine) gauge(time.Duration) capacity.Pressure { return m.pressure }

// serve has clients keep the service as busy as the limit lets them.
func (m *machine) serve(l *capacity.Limit, clients int, length time.Duration) {
	for end := m.now + length; m.now < end; {
		for len(m.calls) < clients {
			if l.Arrived(m.now, len(m.calls), 0); len(m.calls) >= l.Value() {
				break
			}
			m.lastEnd = max(m.lastEnd+service/workers, m.now+service)
			m.calls = append(m.calls, call{m.now, m.lastEnd, l.Began(m.now, 0)})
		}
		c := m.calls[0]
		m.now, m.calls = c.end, m.calls[1:]
		l.Finished(m.now, len(m.calls), c.class, capacity.Sample{Latency: c.end - c.start})
	}
}

func TestLimitBacksOffWhileMemoryIsShort(t *testing.T) {
	m := &machine{pressure: capacity.Pressure{Memory: 0.9}}
	l := capacity.NewLimit(3, 1000, m.gauge)
	for _, step := range []struct {
		memory    float64
		length    time.Duration
		low, high int
	}{
		{0.9, time.Second, 1000, 1000},
		{0.97, time.Second, 15, 25},
		{0.97, 10 * time.Second, 3, 3},
		{0.5, 10 * time.Second, 1000, 1000},
	} {
		m.pressure.Memory = step.memory
		if m.serve(l, 40, step.length); l.Value() < step.low || l.Value() > step.high {
			t.Fatalf("%+v: the limit is %d", step, l.Value())
		}
	}
}

func TestLimitActsSoonerAndHoldsTighterWhileCPUIsShort(t *testing.T) {
	limits := func(cpu float64) (early, settled int) {
		m := &machine{pressure: capacity.Pressure{CPU: cpu}}
		l := capacity.NewLimit(1, 1000, m.gauge)
		if m.serve(l, 40, time.Second); l.Value() != 1000 {
			t.Errorf("CPU at %v limited a service with no queue to %d", cpu, l.Value())
		}
		m.serve(l, 200, time.Second)
		early = l.Value()
		m.serve(l, 200, 5*time.Second)
		for range 4 { // the highest of several, to miss a probe
			m.serve(l, 200, 250*time.Millisecond)
			settled = max(settled, l.Value())
		}
		return early, settled
	}
	idleEarly, idle := limits(0.5)
	busyEarly, busy := limits(1)
	if idleEarly != 1000 || busyEarly >= 200 || busy < 50 || busy >= idle || idle > 70 {
		t.Errorf("with CPU to spare the limit was %d, then %d; without, %d, then %d", idleEarly, idle, busyEarly, busy)
	}
}

func TestRateBacksOffWhileCPUOrMemoryIsShort(t *testing.T) {
	for _, short := range []capacity.Pressure{{CPU: 1}, {Memory: 0.97}} {
		m := &machine{}
		r := capacity.NewRate(0.1, m.gauge)
		factorAfter := func(pressure capacity.Pressure, length time.Duration) float64 {
			m.pressure = pressure
			for end := m.now + length; m.now < end; m.now += time.Millisecond {
				r.Finished(m.now, capacity.Sample{Latency: 10 * time.Millisecond})
			}
			return r.Factor()
		}
		if got := factorAfter(short, time.Second); got < 0.5 || got > 0.7 {
			t.Errorf("%+v: %v after a second", short, got)
		}
		if got := factorAfter(short, 10*time.Second); got != 0.1 {
			t.Errorf("%+v: %v, want the floor", short, got)
		}
		if got := factorAfter(capacity.Pressure{CPU: 0.8, Memory: 0.8}, 20*time.Second); got != 1 {
			t.Errorf("%+v: recovered only to %v", short, got)
		}
	}
}
