// Package proxy forwards requests to one upstream. It decides nothing: tidegate proxy puts package
// httplimit in front of it.
package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/internal/front/cors"
	"github.com/tidegate/tidegate/internal/front/reply"
	"github.com/tidegate/tidegate/policy"
)

const (
	connectTimeout = 5 * time.Second
	idleTimeout    = 90 * time.Second
	// Enough to keep every connection of a busy node, so that none is dialled twice.
	maxIdleConnections = 4096
)

// Options configure [New].
type Options struct {
	// Upstream comes from [ParseUpstream].
	Upstream *url.URL
	// Timeout is how long the upstream may take to begin its answer, or 0 for ever.
	Timeout time.Duration
	// RewriteHost sends the upstream's own name as Host, instead of the client's.
	RewriteHost bool
	// Outbound has requests wait for the policy's paced rules, and tells the upstream nothing of the client.
	Outbound bool
	// Jitter is added to the period of each paced rule, or 0 for the default.
	Jitter time.Duration
	// Policy says which peers are trusted proxies.
	Policy *policy.Policy
	Log    *slog.Logger
}

// Proxy is a reverse proxy.
type Proxy struct {
	options  Options
	reverse  httputil.ReverseProxy // which each exchange copies
	patient  http.RoundTripper     // for the requests that hold a concurrency slot
	pacer    *pacer                // nil unless outbound
	logLimit *tidegate.Limiter
	mark     string // on the requests that this process has forwarded
}

// ParseUpstream reads an upstream's URL. Without a scheme it is HTTP.
func ParseUpstream(s string) (*url.URL, error) {
	if !strings.Contains(s, "://") {
		s = "http://" + s
	}
	u, err := url.Parse(s)
	switch {
	case err != nil:
		return nil, errors.Unwrap(err) // without the URL, which may hold a password
	case u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Host, "0123456789") == "": // none, or only a port
		return nil, fmt.Errorf("%q is not a URL such as http://127.0.0.1:3000", u.Redacted())
	case u.User != nil || u.RawQuery != "" || u.Path != "" && u.Path != "/":
		// Under a prefix, /../prefix/login would be /login to the upstream but not to the rules.
		return nil, fmt.Errorf("%q has more than a scheme, host and port; requests keep their own path and query", u.Redacted())
	}
	return u, nil
}

// New returns a proxy to o.Upstream.
func New(o Options) (*Proxy, error) {
	logLimit, err := tidegate.New(tidegate.Limit{Count: 6, Per: time.Minute})
	if err != nil {
		return nil, err
	}
	p := &Proxy{options: o, logLimit: logLimit, mark: "tidegate-" + rand.Text()[:12]}
	p.reverse = httputil.ReverseProxy{
		Rewrite:      p.rewrite,
		ErrorHandler: p.fail,
		ErrorLog:     slog.NewLogLogger(o.Log.Handler(), slog.LevelDebug),
		Transport: &http.Transport{
			DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout:   connectTimeout,
			ResponseHeaderTimeout: o.Timeout,
			ExpectContinueTimeout: time.Second,
			IdleConnTimeout:       idleTimeout,
			MaxIdleConnsPerHost:   maxIdleConnections,
			ForceAttemptHTTP2:     true,
			DisableCompression:    true, // bodies pass as they are
		},
	}
	if o.Upstream.Scheme == "http" && canTellSilence && !o.Outbound {
		addr := net.JoinHostPort(o.Upstream.Hostname(), cmp.Or(o.Upstream.Port(), "80"))
		p.reverse.Transport = &directTransport{&connPool{addr: addr}, o.Timeout, p.reverse.Transport}
	}
	p.patient = patientTransport{p.reverse.Transport}
	if o.Outbound {
		if p.pacer, err = newPacer(o.Policy, o.Jitter, p.reverse.Transport); err != nil {
			return nil, err
		}
		p.reverse.Transport = p.pacer
	}
	return p, nil
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		reply.Problem(w, http.StatusBadRequest, "This proxy opens no tunnels.")
		return
	}
	if !forwardable(r) {
		reply.Problem(w, http.StatusBadRequest, "The request's method, target or trailer is malformed.")
		return
	}
	r = withoutTunnel(r)
	x := &exchange{ResponseWriter: w, reverse: p.reverse, http1: r.ProtoMajor == 1}
	x.reverse.BufferPool = x
	if r.ContentLength != 0 {
		x.upload = &upload{ReadCloser: r.Body, left: r.ContentLength}
		r = r.WithContext(r.Context())
		r.Body = x.upload
	}
	switch {
	case p.pacer != nil:
		r = p.pacer.withNeeds(w, r)
	case holdsSlot(w):
		x.reverse.Transport = p.patient
	}
	x.reverse.ServeHTTP(x, r)
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.Host = p.options.Upstream.Scheme, p.options.Upstream.Host
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops what Go cannot parse, such as a semicolon
	if p.options.RewriteHost {
		r.Out.Host = ""
	}
	if !p.options.Outbound {
		setForwarding(r.Out.Header, r.In, p.options.Policy)
	}
	r.Out.Header[loopHeader] = append(r.Out.Header[loopHeader], p.mark)
}

// fail answers when the upstream did not. Only the upstream's faults are 5xx, or a
// stranger could open the breaker for everyone by sending broken requests.
func (p *Proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, tidegate.ErrNoTurn) {
		refuseTurn(w.(*exchange), r)
		return
	}
	upload := w.(*exchange).upload
	var dial *net.OpError
	if metered, ok := w.(*exchange).ResponseWriter.(interface{ Unanswered() }); ok {
		metered.Unanswered() // the upstream may have run the call, and bill for it
	}
	cors.Share(w.Header(), r.Header)
	switch {
	case upload != nil && upload.broken.Load():
		reply.Problem(w, http.StatusBadRequest, brokenBody)
		return
	case errors.Is(r.Context().Err(), context.Canceled):
		panic(http.ErrAbortHandler) // The client has gone.
	case errors.Is(err, context.DeadlineExceeded) && (!errors.As(err, &dial) || dial.Op != "dial"):
		reply.Problem(w, http.StatusGatewayTimeout, "The upstream did not answer in time.")
	default:
		reply.Problem(w, http.StatusBadGateway, "The upstream cannot be reached.")
	}
	p.warn(r, "upstream failed", "error", err)
}

// refuseTurn answers a request that could not wait for the provider's quota.
func refuseTurn(x *exchange, r *http.Request) {
	type metered interface {
		Refuse(r *http.Request, message string, wait time.Duration) bool
	}
	if m, ok := x.ResponseWriter.(metered); ok && m.Refuse(r, "the provider's quota has no turn for this call in time", time.Second) {
		return
	}
	cors.Share(x.Header(), r.Header)
	x.Header().Set("Retry-After", "1")
	reply.Problem(x, http.StatusTooManyRequests, "The provider's quota has no turn for this request in time.")
}

func (p *Proxy) warn(r *http.Request, message string, details ...any) {
	if d, _ := p.logLimit.Allow(r.Context(), message); d.Allowed {
		p.options.Log.Warn(message, details...)
	}
}
