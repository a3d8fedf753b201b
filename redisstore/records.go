package redisstore

import (
	"context"
	"time"

	"github.com/tidegate/tidegate/internal/store"
)

var _ store.Records = (*Store)(nil)

const (
	pollEvery = 250 * time.Millisecond
	// recordsPage is how many records one script reads, which bounds how long it blocks Redis.
	recordsPage = 500
	// changesKept is how far a follower can fall behind before it has to read the whole set again.
	changesKept = 50_000
)

// RecordSecret is for overrides and bans. It is derived from [WithSecret]'s, if there is one.
func (s *Store) RecordSecret() []byte {
	if s.pepper == nil {
		return nil
	}
	return newPepper("records" + string(s.pepper))
}

// PutRecord is for overrides and bans. It stores r, or deletes it if its value is empty.
func (s *Store) PutRecord(ctx context.Context, r store.Record) error {
	_, err := s.recordsJob(ctx, "put", r.ID, r.Value, millis(r.TTL), changesKept)
	return err
}

// FollowRecords calls apply with all records and then with each change, until ctx ends.
func (s *Store) FollowRecords(ctx context.Context, apply func(store.RecordUpdate)) {
	position := "" // of the last change seen, or empty if the whole set has to be read
	for {
		update, next := s.nextUpdate(ctx, position)
		if ctx.Err() != nil {
			return
		}
		if update.Err == nil {
			position = next
		}
		if update.Err != nil || update.Whole || len(update.Records) > 0 {
			apply(update)
		}
		caughtUp := update.Err != nil || len(update.Records) == 0 && !update.Whole
		if caughtUp && !sleep(ctx, pollEvery) {
			return
		}
	}
}

func (s *Store) nextUpdate(ctx context.Context, position string) (store.RecordUpdate, string) {
	if position != "" {
		next, changes, err := s.readRecords(ctx, "since", position, recordsPage)
		if err != nil || next != "" {
			return store.RecordUpdate{Records: changes, Err: err}, next
		}
	}
	// The position is taken first, so whatever changes during the scan comes again afterwards.
	position, all, err := s.readRecords(ctx, "latest")
	for cursor := "0"; err == nil; {
		var page []store.Record
		cursor, page, err = s.readRecords(ctx, "scan", cursor, recordsPage)
		if all = append(all, page...); cursor == "0" {
			return store.RecordUpdate{Records: all, Whole: true}, position
		}
	}
	return store.RecordUpdate{Err: err}, ""
}

func (s *Store) readRecords(ctx context.Context, job ...any) (position string, records []store.Record, err error) {
	texts, err := listOf[string](s.recordsJob(ctx, job...))
	if err != nil {
		return "", nil, err
	}
	for i := 2; i < len(texts); i += 2 {
		records = append(records, store.Record{ID: texts[i-1], Value: texts[i]})
	}
	return texts[0], records, nil
}

func (s *Store) recordsJob(ctx context.Context, job ...any) (any, error) {
	r := recordsScript.request(3, len(job))
	r.args = append(r.args, s.keyspace.named("records"), s.keyspace.named("record-expiries"), s.keyspace.named("record-changes"))
	r.args = append(r.args, job...)
	return s.run(ctx, 0, r)
}
