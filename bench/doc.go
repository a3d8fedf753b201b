// Package bench holds the comparisons with other limiters, one topic a folder.
// It is a module of its own so that they stay out of Tidegate's dependencies.
package bench
