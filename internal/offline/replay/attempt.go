package replay

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/tidegate/tidegate/internal/offline/replay/spool"
	"github.com/tidegate/tidegate/internal/offline/report"
)

// attempt is all that depends on the order of the requests, and is dropped if that proves wrong.
type attempt struct {
	trials  []*trial
	journal *journal
	traffic *traffic
}

func newAttempt(o Options, file *spool.File, wanted *attributes) (*attempt, error) {
	a := &attempt{journal: newJournal(file, o.Top), traffic: newTraffic(wanted)}
	for _, rules := range o.files() {
		t, err := newTrial(rules, a.journal, wanted)
		if err != nil {
			return nil, err
		}
		a.trials = append(a.trials, t)
	}
	if t := a.trials; len(t) == 2 {
		t[0].compared, t[1].compared = t[1], t[0]
	}
	return a, nil
}

// A chunk is some requests in order, as a call for each trial. The chunks go round between two
// cores, and are few and short so that they stay in the caches.
type chunk [][]*call

const (
	chunks    = 4
	chunkSize = 128
)

// decide takes every request through the trials, while another goroutine prepares the next.
func (a *attempt) decide(ctx context.Context, progress *report.Progress, m *merger) (err error) {
	full, empty := make(chan chunk, chunks), make(chan chunk, chunks)
	for range chunks {
		c := make(chunk, len(a.trials))
		for i, t := range a.trials {
			for range chunkSize {
				c[i] = append(c[i], t.newCall())
			}
		}
		empty <- c
	}
	go func() {
		defer close(full)
		for done := int64(0); err == nil; done += chunkSize {
			c := <-empty
			err = cmp.Or(a.prepare(c, m), ctx.Err())
			if full <- c; m.complete() {
				progress.Show("Replaying", done, m.sorter.requests)
			}
		}
	}()
	for c := range full {
		for i, t := range a.trials {
			t.arrive(c[i])
		}
		empty <- c
	}
	for _, t := range a.trials {
		t.finish()
	}
	if a.journal.filing.Wait(); errors.Is(err, io.EOF) {
		err = nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

// prepare fills a chunk with the next requests, or cuts it short where the merger stops.
func (a *attempt) prepare(c chunk, m *merger) error {
	for n, first := range c[0] {
		if err := m.next(&first.request); err != nil {
			for i := range c {
				c[i] = c[i][:n]
			}
			return err
		}
		a.traffic.see(&first.request)
		for i, t := range a.trials {
			t.translate(c[i][n], &first.request)
			t.policy.Prepare(&c[i][n].asked, &c[i][n].decision)
		}
	}
	return nil
}
