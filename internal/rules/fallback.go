package rules

import (
	"errors"
	"net/http"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// Fallback is what to serve in place of a plain refusal. Package policy documents the fields.
type Fallback struct {
	Stale   time.Duration
	Handler string
	Status  int
	Header  http.Header
	Body    string
}

func (r *reader) fallback(n *yaml.Node) *Fallback {
	f := r.fields(n, fallbackSection)
	fb := &Fallback{
		Stale:   get(f, "stale", r.duration, 0),
		Handler: get(f, "handler", r.name, ""),
	}
	fixed := f["status"] != nil || f["body"] != nil
	switch {
	case fixed && fb.Handler != "":
		r.fail(n, "a fallback has a handler or a fixed response, not both")
	case fixed:
		fb.Status = get(f, "status", between(r, 200, 599), http.StatusOK)
		fb.Body = get(f, "body", r.text, "")
		fb.Header = get(f, "headers", r.headers, http.Header{})
		if f["content_type"] != nil {
			fb.Header.Set("Content-Type", r.headerValue(f["content_type"]))
		}
	case f["headers"] != nil || f["content_type"] != nil || isMap(n) && len(resolve(n).Content) == 0:
		r.fail(n, "the fallback needs a body or a status, or else only stale or handler")
	}
	return fb
}

func (r *reader) headers(n *yaml.Node) http.Header {
	h := http.Header{}
	for _, p := range r.pairs(n, "headers") {
		h.Set(r.headerName(p.name), r.headerValue(p.value))
	}
	return h
}

func (r *reader) headerValue(n *yaml.Node) string {
	return parsed(r, n, func(s string) (string, error) {
		if s = strings.TrimSpace(s); strings.ContainsFunc(s, unicode.IsControl) {
			return "", errors.New("a header's value must be one line of text")
		}
		return s, nil
	})
}
