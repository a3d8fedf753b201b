package store

import "context"

// Call is the ops of one [Store.Apply], and then its error.
type Call struct {
	Ops []*Op
	Err error
}

// Pipeliner is a store that can take several calls in one round trip.
type Pipeliner interface {
	// ApplyEach does what [Store.Apply] does to each call. Calls that share a key run in order.
	ApplyEach(ctx context.Context, calls []*Call)
}
