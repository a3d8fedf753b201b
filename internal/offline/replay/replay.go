// Package replay runs access logs through the production policy on a virtual clock.
//
// It has three stages, joined by a temporary file so that memory does not follow the size of the
// logs: put the requests in order of arrival, decide each, and add up the decisions by client.
// Deciding cannot be spread over cores, so it begins while the logs are still being read, and
// leaves all that it can to the other stages.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/internal/offline/accesslog"
	"github.com/tidegate/tidegate/internal/offline/replay/spool"
	"github.com/tidegate/tidegate/internal/offline/report"
	"github.com/tidegate/tidegate/policy"
)

// Log is an access log. Each is opened in its turn, so there may be any number.
type Log struct {
	Name string
	// Size is its bytes as stored, or 0 if that is unknown. It is only for showing progress.
	Size int64
	Open func() (io.ReadCloser, error)
}

// Options says what to replay.
type Options struct {
	Logs   []Log
	Fields []accesslog.Field
	Rules  policy.Source
	// Proposed, if set, is run on the same traffic and compared with Rules.
	Proposed *policy.Source
	// Top is the most clients that any list names.
	Top int
	// ShowKeys leaves unmasked the keys and the unreadable lines, which may hold credentials.
	ShowKeys bool
	Progress *report.Progress
}

// Run replays the logs.
func Run(ctx context.Context, o Options) (*Result, error) {
	defer o.Progress.Clear()
	var file spool.File
	defer file.Close()
	var wanted attributes
	for _, rules := range o.files() {
		wanted.add(rules.File)
	}
	a, err := newAttempt(o, &file, &wanted)
	if err != nil {
		return nil, err
	}

	reader := accesslog.NewReader(wanted.others, o.Fields)
	reader.Unmasked = o.ShowKeys
	sorter := newSorter(&file, &wanted)
	merger := newMerger(sorter)
	ctx, stop := context.WithCancelCause(ctx)
	defer merger.wait()
	defer stop(nil)
	go func() {
		defer sorter.close()
		if err := read(ctx, o, reader, sorter); err != nil {
			stop(err)
		}
	}()

	if err = a.decide(ctx, o.Progress, merger); errors.Is(err, errTooLate) {
		merger.rewind()
		if a, err = newAttempt(o, &file, &wanted); err == nil {
			err = a.decide(ctx, o.Progress, merger)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := errors.Join(a.journal.addUp(ctx, o.Progress), file.Err()); err != nil {
		return nil, err
	}
	a.traffic.summary = sorter.summary
	return newResult(o, reader, a.traffic, a.trials), nil
}

func (o Options) files() []policy.Source {
	if o.Proposed == nil {
		return []policy.Source{o.Rules}
	}
	return []policy.Source{o.Rules, *o.Proposed}
}

func read(ctx context.Context, o Options, reader *accesslog.Reader, s *sorter) error {
	source := &meteredReader{progress: o.Progress}
	for _, log := range o.Logs {
		if source.total += log.Size; log.Size == 0 {
			source.total = 0
			break
		}
	}
	for _, log := range o.Logs {
		f, err := log.Open()
		if err != nil {
			return err
		}
		source.Reader = f
		if err := errors.Join(reader.Read(ctx, log.Name, source, s.newSink), f.Close()); err != nil {
			return err
		}
	}
	if s.requests == 0 {
		return fmt.Errorf("nothing to replay: there is no request in %s", strings.Join(reader.Empty, ", "))
	}
	return nil
}

// meteredReader shows how much has been read.
type meteredReader struct {
	io.Reader
	progress    *report.Progress
	done, total int64
}

func (r *meteredReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.done += int64(n)
	r.progress.Show("Reading", r.done, r.total)
	return n, err
}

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

func (a *attempt) decide(ctx context.Context, progress *report.Progress, m *merger) error {
	defer a.journal.filing.Wait()
	for _, t := range slices.Backward(a.trials) {
		defer t.finish()
	}
	for done := int64(0); ; {
		requests, err := m.next()
		if err := cmp.Or(context.Cause(ctx), err); err != nil || len(requests) == 0 {
			return err
		}
		for i := range requests {
			a.traffic.see(&requests[i])
		}
		for _, t := range a.trials {
			t.arrive(requests)
		}
		if done += int64(len(requests)); m.complete() {
			progress.Show("Replaying", done, m.sorter.requests)
		}
	}
}
