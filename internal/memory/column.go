package memory

import "github.com/tidegate/tidegate/internal/algo"

// column is one algorithm's states, by slot.
type column interface {
	at(i int) algo.State
	// set copies a state from another column of the same algorithm.
	set(i int, state algo.State)
}

type columnOf[S any, P interface {
	*S
	algo.State
}] []S

func (c columnOf[S, P]) at(i int) algo.State         { return P(&c[i]) }
func (c columnOf[S, P]) set(i int, state algo.State) { c[i] = *state.(P) }

func newColumn(l *algo.Limit, size int) column {
	switch {
	case l.Algorithm.IsBucket():
		return make(columnOf[algo.Bucket, *algo.Bucket], size)
	case l.Algorithm == algo.FixedWindow:
		return make(columnOf[algo.Fixed, *algo.Fixed], size)
	case l.Algorithm == algo.SlidingLog:
		return make(columnOf[algo.Log, *algo.Log], size)
	case l.Algorithm == algo.WeightedWindow:
		return make(columnOf[algo.Weighted, *algo.Weighted], size)
	case l.Cells <= algo.DefaultCells:
		return make(columnOf[algo.FewCells, *algo.FewCells], size)
	}
	return make(columnOf[algo.ManyCells, *algo.ManyCells], size)
}
