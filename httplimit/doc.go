// Package httplimit limits net/http traffic.
//
// [New] makes middleware from one limiter, and [FromPolicy] from a rules file:
//
//	handler = httplimit.New(lim)(handler)
//
// Responses carry RateLimit and RateLimit-Policy. A refusal is 429 for a spent quota or 503 for
// overload, with Retry-After and an application/problem+json body.
//
// [NewTransport] limits the requests that a program sends.
package httplimit
