// Package pace keeps outgoing requests within a provider's quotas, for httplimit.Transport and the
// outbound proxy.
package pace

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"slices"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/internal/limit/engine"
)

// A Claim is what a request needs of one quota.
type Claim struct {
	Quota *Quota
	Key   string
	Cost  int64
}

// Send waits until all of r's claims, which are at least one, can be met at the same moment, and
// then sends r through base. It waits for at most maxWait, unless that is 0.
func Send(r *http.Request, base http.RoundTripper, maxWait time.Duration, claims ...Claim) (*http.Response, error) {
	ctx := r.Context()
	turns, err := await(ctx, maxWait, claims)
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // A RoundTripper must, and err says more than this could.
		}
		return nil, err
	}

	trace := &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			for _, t := range turns {
				t.connected(ctx, info)
			}
		},
		WroteRequest: func(httptrace.WroteRequestInfo) {
			for _, t := range turns {
				t.written(ctx)
			}
		},
	}
	res, err := base.RoundTrip(r.WithContext(httptrace.WithClientTrace(ctx, trace)))
	for _, t := range turns {
		t.answered(ctx)
	}
	if err != nil {
		return nil, err
	}
	for _, c := range claims {
		if pause, asked := askedPause(res, c.Quota.maxPause); asked {
			c.Quota.pause(ctx, c.Key, pause)
		}
	}
	return res, nil
}

// await returns when a request may leave, having charged it. Requests with the same quotas and keys
// share a line, so that one which waits for a narrow quota holds up none that do not need it.
func await(ctx context.Context, maxWait time.Duration, claims []Claim) ([]*turn, error) {
	for _, c := range claims {
		if err := engine.CheckAmount(c.Cost); err != nil {
			return nil, err
		}
		if c.Cost > c.Quota.most {
			return nil, fmt.Errorf("%w: %d is more than %d", tidegate.ErrNeverFits, c.Cost, c.Quota.most)
		}
	}
	waiting := ctx
	if maxWait > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, maxWait)
		defer cancel()
	}
	first, line := claims[0].Quota, claims[0].Key
	for _, c := range claims[1:] {
		line += fmt.Sprintf("\x00%p%q", c.Quota, c.Key)
	}
	turns, err := first.lines.atFront(waiting, line, func() ([]*turn, error) {
		for {
			turns, wait, err := ask(waiting, claims)
			if turns != nil || err != nil {
				return turns, err
			}
			if err := first.lines.sleep(waiting, line, wait); err != nil {
				return nil, err
			}
		}
	})
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		err = tidegate.ErrNoTurn
	}
	return turns, err
}

// ask charges every claim and returns their turns, or charges none and says how long to wait.
func ask(ctx context.Context, claims []Claim) ([]*turn, time.Duration, error) {
	b := engine.NewBatch()
	defer b.Release()
	for _, c := range claims {
		b.Add(c.Quota.window, c.Key, c.Cost)
	}
	for _, c := range claims {
		for _, pace := range c.Quota.paces {
			b.Add(pace, c.Key, max(c.Cost, 1)*c.Quota.spacing)
		}
	}
	asked := time.Now()
	if err := b.Do(ctx); err != nil {
		return nil, 0, err
	}
	if !b.Allowed() {
		tightest := b.Tightest()
		wait := tightest.RetryAfter
		for _, c := range claims {
			if q := c.Quota; q.contended && (q.window == tightest.Meter || slices.Contains(q.paces, tightest.Meter)) {
				// Others wake for the same turn. Drawing lots keeps the nearest from always winning.
				return nil, wait + rand.N(min(wait/64, q.slack)+1), nil
			}
		}
		return nil, wait, nil
	}
	turns := make([]*turn, len(claims))
	for i, c := range claims {
		turns[i] = &turn{quota: c.Quota, ticket: b.Charges[i].Ticket(), due: asked.Add(c.Quota.slack)}
	}
	return turns, 0, nil
}
