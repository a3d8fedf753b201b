// Package tidegate decides whether a request may go ahead now, later or not at all.
//
//	lim, err := tidegate.New(tidegate.Limit{Count: 100, Per: time.Minute})
//	d, err := lim.Allow(ctx, "user:42")
//	if !d.Allowed { /* try again in d.RetryAfter */ }
//
// State is kept in memory, bounded and with nothing to close, unless
// [WithStore] shares it across a fleet. To charge several limits all or none,
// use a [Group]. In tests, run under [testing/synctest] for virtual time.
//
// The package imports only the standard library.
package tidegate
