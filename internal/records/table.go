package records

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
)

// table finds entries by fingerprint, with open addressing. Any number of readers may run beside
// one writer. A removed entry leaves its fingerprint behind, so that searches go on past it.
//
// The fingerprints lie apart from the entries: most keys have no record, and learn so from one
// read of a small array.
type table[T any] struct {
	fingerprints []atomic.Uint32
	entries      []atomic.Pointer[Entry[T]]
	multiplier   uint32 // secret, so that nobody can choose keys that pile up
	shift        int
	used         int
}

// newTable returns a table with room for at least twice n entries.
func newTable[T any](n int) *table[T] {
	size := bits.Len(uint(3*n + 15))
	return &table[T]{
		fingerprints: make([]atomic.Uint32, 1<<size),
		entries:      make([]atomic.Pointer[Entry[T]], 1<<size),
		multiplier:   rand.Uint32() | 1,
		shift:        32 - size,
	}
}

func (t *table[T]) full() bool { return 3*t.used >= 2*len(t.entries) }

// with yields the entries that have a fingerprint.
func (t *table[T]) with(fingerprint uint32, yield func(*Entry[T])) (free int) {
	for i := int(fingerprint * t.multiplier >> t.shift); ; i = (i + 1) & (len(t.entries) - 1) {
		switch t.fingerprints[i].Load() {
		case 0:
			return i
		case fingerprint:
			if e := t.entries[i].Load(); e != nil {
				yield(e)
			}
		}
	}
}

func (t *table[T]) add(e *Entry[T]) {
	e.slot = t.with(e.fingerprint, func(*Entry[T]) {})
	t.entries[e.slot].Store(e)
	t.fingerprints[e.slot].Store(e.fingerprint)
	t.used++
}
