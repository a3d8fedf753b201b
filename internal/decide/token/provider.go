package token

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/internal/limit/store"
	"github.com/tidegate/tidegate/internal/warn"
)

const (
	refreshEvery = 5 * time.Minute
	// leastPause is the least time between fetches, however many unknown keys tokens name.
	leastPause   = 5 * time.Second
	fetchTimeout = 10 * time.Second
	// startPatience is how long a start waits for the first keys.
	startPatience    = 2 * time.Second
	maxDocumentBytes = 1 << 20
)

// Location is where an identity provider's keys are: at URL or, without one, where Issuer's discovery document says.
type Location struct{ URL, Issuer string }

// Provider follows an identity provider's keys in the background, and keeps the last ones while it is down.
type Provider struct {
	Location
	client  *http.Client
	state   store.State // nil if the keys do not outlast the process
	saved   []byte      // the document that is there
	log     *slog.Logger
	warning warn.Throttle
	current atomic.Pointer[KeySet]
	missed  chan struct{}
	running sync.WaitGroup
	cancel  context.CancelFunc // nil until it starts
}

// NewProvider returns a provider that has no keys until it is started. It keeps a copy of them in
// state, unless that is nil, for a start while the identity provider is down.
func NewProvider(at Location, transport http.RoundTripper, state store.State, log *slog.Logger) *Provider {
	return &Provider{
		Location: at, state: state, log: log, missed: make(chan struct{}, 1),
		client: &http.Client{Transport: transport, Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(via) > 5 {
				return errors.New("too many redirects")
			}
			return checkAsSecure(via[0].URL.String(), next.URL.String())
		}},
	}
}

func checkAsSecure(from, to string) error {
	if strings.HasPrefix(from, "https:") && !strings.HasPrefix(to, "https:") {
		return fmt.Errorf("%.200q is not https", to)
	}
	return nil
}

// Current returns the keys last fetched, or nil.
func (p *Provider) Current() *KeySet { return p.current.Load() }

// Missed brings the next fetch forward.
func (p *Provider) Missed() {
	select {
	case p.missed <- struct{}{}:
	default:
	}
}

// Start begins to fetch, unless it already has. It gives the first fetch a moment, so that the
// first requests find keys.
func (p *Provider) Start() {
	if p.cancel != nil {
		return
	}
	if err := p.restore(); err != nil {
		p.log.Warn("cannot read the saved keys for tokens", "error", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel = cancel
	tried := make(chan struct{})
	p.running.Go(func() { p.follow(ctx, sync.OnceFunc(func() { close(tried) })) })
	select {
	case <-tried:
	case <-time.After(startPatience):
	}
}

// Stop ends the fetching. The keys stay.
func (p *Provider) Stop() {
	if p.cancel != nil {
		p.cancel()
	}
	p.running.Wait()
}

func (p *Provider) follow(ctx context.Context, tried func()) {
	for {
		if err := p.refresh(ctx); err != nil && ctx.Err() == nil {
			p.warning.Warn(p.log, "cannot fetch the keys for tokens; any fetched earlier stay in force", "error", err)
			p.Missed()
		}
		tried()
		select {
		case <-ctx.Done():
			return
		case <-time.After(leastPause):
		}
		select {
		case <-ctx.Done():
			return
		case <-p.missed:
		case <-time.After(refreshEvery - leastPause):
		}
	}
}

func (p *Provider) refresh(ctx context.Context) (err error) {
	url := p.URL
	if url == "" {
		if url, err = p.discover(ctx); err != nil {
			return err
		}
	}
	data, err := p.get(ctx, url)
	if err != nil {
		return err
	}
	set, err := parseJWKS(data, false)
	if err != nil {
		return err
	}
	if old := p.Current(); old == nil || !slices.Equal(old.text, set.text) { // a new set has every token verified again
		p.current.Store(set)
	}
	p.save(data)
	return nil
}

// savedAs differs for each location, so that one provider's keys never pass for another's.
func (at Location) savedAs() string {
	return fmt.Sprintf("jwks/%x", sha256.Sum256([]byte(at.URL+"\x00"+at.Issuer)))
}

func (p *Provider) restore() (err error) {
	if p.state == nil {
		return nil
	}
	if p.saved, err = p.state.Load(p.savedAs()); p.saved == nil {
		return err
	}
	set, err := parseJWKS(p.saved, false)
	p.current.Store(set)
	return err
}

func (p *Provider) save(document []byte) {
	if p.state == nil || bytes.Equal(document, p.saved) {
		return
	}
	if err := p.state.Save(p.savedAs(), document); err != nil {
		p.warning.Warn(p.log, "cannot save the keys for tokens", "error", err)
		return
	}
	p.saved = document
}

// discover follows OpenID Connect Discovery 1.0, section 4.
func (p *Provider) discover(ctx context.Context) (string, error) {
	data, err := p.get(ctx, strings.TrimSuffix(p.Issuer, "/")+"/.well-known/openid-configuration")
	if err != nil {
		return "", err
	}
	var document struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return "", fmt.Errorf("the discovery document: %w", err)
	}
	if document.Issuer != p.Issuer {
		return "", fmt.Errorf("the provider calls itself %.200q, and the rules file %q", document.Issuer, p.Issuer)
	}
	return document.Keys, checkAsSecure(p.Issuer, document.Keys)
}

func (p *Provider) get(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	res, err := p.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", req.URL.Redacted(), res.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, res.Body, maxDocumentBytes))
}
