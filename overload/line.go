package overload

import (
	"cmp"
	"slices"
)

// A line holds waiters in serving order: by priority, then by arrival.
type line []*Waiter

// ahead counts the waiters that would be served before w.
func (q line) ahead(w *Waiter) int {
	i, _ := slices.BinarySearchFunc(q, w, func(a, b *Waiter) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.arrival, b.arrival))
	})
	return i
}

func (q *line) insert(w *Waiter) {
	*q = slices.Insert(*q, q.ahead(w), w)
}

// remove closes the gap from the nearer end, so that serving the first waiter
// or shedding the last costs nothing however long the line is.
func (q *line) remove(w *Waiter) {
	s, i := *q, q.ahead(w)
	if i >= len(s)/2 {
		*q = slices.Delete(s, i, i+1)
		return
	}
	copy(s[1:], s[:i])
	s[0] = nil
	*q = s[1:]
}
