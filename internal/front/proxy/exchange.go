package proxy

import (
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
)

// exchange is one request's ResponseWriter. It mends what [httputil.ReverseProxy] and
// net/http would otherwise do to a response on its way through.
type exchange struct {
	http.ResponseWriter
	reverse httputil.ReverseProxy // its own, so that the buffer can suit the response
	http1   bool
	events  bool        // the response is a stream of them
	upload  *upload     // nil if the request has no body
	limits  http.Header // the limiter's headers, which ReverseProxy clears after an interim response
}

func (x *exchange) WriteHeader(status int) {
	h := x.Header()
	for name, values := range x.limits {
		h[name] = append(values, h[name]...)
	}
	if status < http.StatusOK {
		x.limits = http.Header{}
		for name, values := range h {
			if strings.Contains(name, "Ratelimit") || name == "Set-Cookie" { // a waiting room's
				x.limits[name] = values
				delete(h, name)
			}
		}
	} else {
		x.events = isEventStream(h["Content-Type"])
		if h["Content-Type"] == nil {
			h["Content-Type"] = nil // or net/http guesses one
		}
		if x.http1 && x.upload != nil && !x.upload.ended.Load() {
			// To keep the connection, net/http would throw away the rest of the upload before answering.
			h.Set("Connection", "close")
		}
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

// upload is a request's body, which the transport reads on a goroutine of its own.
type upload struct {
	io.ReadCloser
	left          int64 // of its declared length, or below 0 if it has none
	ended, broken atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	if u.ended.Load() {
		return 0, io.EOF // The transport reads once more, by when net/http may have closed the body.
	}
	n, err := u.ReadCloser.Read(p)
	// The answer may come before the transport has read on to the EOF.
	if u.left -= int64(n); err == io.EOF || err == nil && u.left == 0 {
		u.ended.Store(true)
	} else if err != nil {
		u.broken.Store(true)
	}
	return n, err
}
