// Package tidegate decides whether a request may go ahead now, later or not at all.
package tidegate
