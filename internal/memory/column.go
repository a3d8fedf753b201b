package memory

import (
	"unsafe"

	"github.com/tidegate/tidegate/internal/algo"
)

// column is one algorithm's states, by slot.
type column interface {
	at(i int) algo.State
	// set copies a state from another column of the same algorithm.
	set(i int, state algo.State)
}

// slotArray is a []slot whose elements may lie apart, each at the head of its
// key's state. A second cache miss would cost more than the rest of a decision.
type slotArray struct {
	first  *slot
	stride uintptr
	size   int // a power of two
}

// at must be given an index below the size.
func (a *slotArray) at(i int) *slot {
	return (*slot)(unsafe.Add(unsafe.Pointer(a.first), uintptr(i)*a.stride))
}

// newSlots returns size slots and their states. Buckets get no states until one fails to pack.
func newSlots(l *algo.Limit, size int) (slotArray, column) {
	switch {
	case l.Algorithm.IsBucket():
		return slotArray{&mapped(make([]slot, size))[0], unsafe.Sizeof(slot{}), size}, nil
	case l.Algorithm == algo.FixedWindow:
		return newRecords[algo.Fixed](size)
	case l.Algorithm == algo.SlidingLog:
		return newRecords[algo.Log](size)
	case l.Algorithm == algo.WeightedWindow:
		return newRecords[algo.Weighted](size)
	case l.Cells <= algo.DefaultCells:
		return newRecords[algo.FewCells](size)
	}
	return newRecords[algo.ManyCells](size)
}

// mapped writes to new memory. Read first, as probing does, each page would fault twice.
func mapped[S ~[]E, E any](s S) S {
	clear(s)
	return s
}

type pointerTo[S any] interface {
	*S
	algo.State
}

// records is a column with the slots inside it.
type records[S any, P pointerTo[S]] []struct {
	slot  slot
	state S
}

func newRecords[S any, P pointerTo[S]](size int) (slotArray, column) {
	r := mapped(make(records[S, P], size))
	return slotArray{&r[0].slot, unsafe.Sizeof(r[0]), size}, r
}

func (r records[S, P]) at(i int) algo.State         { return P(&r[i].state) }
func (r records[S, P]) set(i int, state algo.State) { r[i].state = *state.(P) }

// buckets is the column of buckets that do not pack.
type buckets []algo.Bucket

func (b buckets) at(i int) algo.State         { return &b[i] }
func (b buckets) set(i int, state algo.State) { b[i] = *state.(*algo.Bucket) }
