// Package frameworks shows httplimit's middleware in chi, Gin and Echo. Each function takes what
// httplimit.New or httplimit.FromPolicy returns. This is a module of its own, so that Tidegate
// depends on none of the three.
package frameworks
