package capacity

import (
	"cmp"
	"math"
)

// memoryCap squeezes the work in flight for as long as memory is nearly full.
type memoryCap struct {
	most float64 // 0 for none
}

func (m *memoryCap) follow(w *window, pressure Pressure) {
	// Halve or double in about a second, which gives a collector time to respond.
	step := math.Exp2(min(w.length(), 1))
	switch {
	case pressure.memoryBound():
		m.most = max(min(cmp.Or(m.most, math.Inf(1)), float64(w.peak)+1)/step, 1)
	case m.most > 4*float64(w.peak):
		m.most = 0
	default:
		m.most *= step
	}
}
