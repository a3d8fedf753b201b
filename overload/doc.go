// Package overload protects a service from more work than it can do.
//
// A rate limit does not save a service that has become slow: 1,000 requests a
// second is 20 in flight at 20 ms, and 2,000 at 2 s. The types here watch the
// work itself:
//
//   - [Limiter] bounds the work in flight on this node, overall and per key,
//     with a fixed or an adaptive limit and an optional priority queue.
//   - [Fleet] bounds the work in flight on all nodes that share a store.
//   - [Breaker] stops calling something that keeps failing or is slow.
//   - [WarmUp] and [AdaptiveRate] scale a rate limit down while the service
//     is cold or struggling.
//
// All are safe for concurrent use, run no goroutine while idle, and need no
// closing.
package overload
