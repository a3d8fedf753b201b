package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// A key's totals and notices are in the key's partition, so that one script can change both. No
// Redis key then holds more than a 64th of a period.

var (
	usageScript     = newScript(lua("usage"))
	usagePageScript = compile("#!lua flags=no-writes\n" + lua("usage_page"))
	noticesScript   = compile("#!lua flags=allow-oom\n" + lua("notices"))
)

const (
	// usagePage is how many totals one script reads, which bounds how long it blocks Redis.
	usagePage = 250
	// usageTimeout is the least time that a call for usage gets. No decision waits for one.
	usageTimeout = 2 * time.Second
	// noticesClaimed is how many notices a node claims at once from each partition.
	noticesClaimed = 1
)

var errUsageEvicted = errors.New("part of the period's usage is gone; set maxmemory-policy to noeviction")

// usagePartition leaves the secret out, so that a new one does not split a key's total in two.
func usagePartition(key string) int { return pepper(nil).partitionOf(key) }

// UsagePartition returns the same number for keys that one script can change.
func (backend) UsagePartition(key string) int { return usagePartition(key) }

func (k keyspace) totals(partition int, p store.Period) string {
	return k.tagged(partition, "usage:"+p.String())
}

func (k keyspace) usageKeys(partition int, p store.Period) string {
	return k.tagged(partition, "usage-keys:"+p.String())
}

func (k keyspace) periods(partition int, rule string) string {
	return k.tagged(partition, "usage-periods:"+rule)
}

func (k keyspace) notices(partition int) string { return k.tagged(partition, "notices") }

// AddUsage adds each partition's entries in one script, which remembers the batch's number.
func (s backend) AddUsage(ctx context.Context, b *store.UsageBatch) (filed bool, err error) {
	var parts [partitions]map[store.Period][]*store.UsageEntry
	for _, e := range b.Entries {
		i := usagePartition(e.Key)
		if parts[i] == nil {
			parts[i] = map[store.Period][]*store.UsageEntry{}
		}
		parts[i][e.Period] = append(parts[i][e.Period], e)
	}
	replies, err := s.askPartitions(ctx, func(i int) *request {
		if parts[i] == nil {
			return nil
		}
		return s.usageRequest(b, i, parts[i])
	})
	return slices.ContainsFunc(replies, func(reply any) bool { return reply != nil && reply != int64(0) }), err
}

func (s *Store) usageRequest(b *store.UsageBatch, partition int, byPeriod map[store.Period][]*store.UsageEntry) *request {
	keys := []any{s.keyspace.tagged(partition, "usage-writer:"+b.Writer), s.keyspace.notices(partition)}
	args := []any{b.Sequence, store.WritersKept.Milliseconds()}
	var pages []any // of marks, which are the last keys
	for p, entries := range byPeriod {
		keys = append(keys, s.keyspace.totals(partition, p), s.keyspace.usageKeys(partition, p), s.keyspace.periods(partition, p.Rule))
		args = append(args, p.String(), entries[0].Expires*1000, len(entries))
		for _, e := range entries {
			var shares []byte
			for _, share := range e.Shares {
				shares = append(strconv.AppendInt(shares, share, 10), ' ')
			}
			pageKey, bit := s.markOf(e, partition, &pages)
			args = append(args, pageKey, bit, e.Key, e.Amount, e.Credit, e.Starts, e.Terms.String(), string(shares))
		}
	}
	slices.Reverse(pages)
	return usageScript.with(append(keys, pages...), args...)
}

// markOf returns which of pages has an entry's mark, from 1, and where. It adds the page if need be.
// For an entry with no mark it returns zeros.
func (s *Store) markOf(e *store.UsageEntry, partition int, pages *[]any) (page, bit int) {
	if e.Once == (store.Mark{}) {
		return 0, 0
	}
	name, bit := e.Once.Bit()
	var key any = s.keyspace.tagged(partition, "usage-marks:"+name)
	if !slices.Contains(*pages, key) {
		*pages = append(*pages, key)
	}
	return slices.Index(*pages, key) + 1, bit
}

func (s *script) with(keys []any, args ...any) *request {
	r := s.request(len(keys), len(args))
	r.args = append(append(r.args, keys...), args...)
	return &r
}

func command(args ...any) *request { return &request{args: args} }

// UsagePeriods returns the periods that any partition has.
func (s backend) UsagePeriods(ctx context.Context, rule string) ([]store.Period, error) {
	replies, err := s.askPartitions(ctx, func(i int) *request {
		return command("zrangebyscore", s.keyspace.periods(i, rule), time.Now().UnixMilli(), "+inf")
	})
	if err != nil {
		return nil, err
	}
	return parseAll(slices.Compact(slices.Sorted(slices.Values(textsIn(replies...)))), store.ParsePeriod)
}

// ReadUsage asks each partition once for all its keys.
func (s backend) ReadUsage(ctx context.Context, p store.Period, keys ...string) ([]*store.Total, error) {
	var places [partitions][]int // in keys
	for place, key := range keys {
		i := usagePartition(key)
		places[i] = append(places[i], place)
	}
	replies, err := s.askPartitions(ctx, func(i int) *request {
		if places[i] == nil {
			return nil
		}
		r := command("hmget", s.keyspace.totals(i, p))
		for _, place := range places[i] {
			r.args = append(r.args, keys[place])
		}
		return r
	})
	totals := make([]*store.Total, len(keys))
	for i, reply := range replies {
		values, _ := reply.([]any)
		for n, value := range values {
			if text, stored := value.(string); stored && err == nil {
				totals[places[i][n]], err = store.ParseTotal(p, keys[places[i][n]], text)
			}
		}
	}
	return totals, err
}

// ScanUsage reads one page at a time, so that decisions get their turn in between.
func (s backend) ScanUsage(ctx context.Context, p store.Period, visit func(*store.Total) error) error {
	sizes, err := s.askPartitions(ctx, func(i int) *request { return command("hlen", s.keyspace.totals(i, p)) })
	if err != nil {
		return err
	}
	for i, reply := range sizes {
		size, _ := reply.(int64)
		for from := int64(0); from < size; from += usagePage {
			if err := s.scanPage(ctx, p, i, from, min(from+usagePage, size), visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) scanPage(ctx context.Context, p store.Period, partition int, from, to int64, visit func(*store.Total) error) error {
	keys := []any{s.keyspace.totals(partition, p), s.keyspace.usageKeys(partition, p)}
	page, err := s.askPartition(ctx, partition, usagePageScript.with(keys, from, to-1))
	if int64(len(page)) != 2*(to-from) {
		return cmp.Or(err, described(errUsageEvicted))
	}
	for pair := range slices.Chunk(page, 2) {
		total, err := store.ParseTotal(p, pair[0], pair[1])
		if err == nil {
			err = visit(total)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ClaimNotices claims from every partition that answers.
func (s backend) ClaimNotices(ctx context.Context, hold time.Duration) ([]store.Notice, error) {
	replies, err := s.askPartitions(ctx, func(i int) *request {
		return noticesScript.with([]any{s.keyspace.notices(i)}, hold.Milliseconds(), noticesClaimed)
	})
	notices, damaged := parseAll(textsIn(replies...), store.ParseNotice)
	return notices, errors.Join(err, damaged)
}

// PostponeNotice makes a notice due after wait.
func (s backend) PostponeNotice(ctx context.Context, n store.Notice, wait time.Duration) error {
	i := usagePartition(n.Total.Key)
	_, err := s.askPartition(ctx, i, noticesScript.with([]any{s.keyspace.notices(i)}, wait.Milliseconds(), 0, n.String()))
	return err
}

// RemoveNotice ends a notice's delivery.
func (s backend) RemoveNotice(ctx context.Context, n store.Notice) error {
	i := usagePartition(n.Total.Key)
	_, err := s.askPartition(ctx, i, command("zrem", s.keyspace.notices(i), n.String()))
	return err
}

// askPartitions sends each partition its request, if it has one, in one round trip to each server.
// It holds up no decision. It returns the replies by partition, with nil for those that failed.
func (s *Store) askPartitions(ctx context.Context, requestFor func(partition int) *request) (replies []any, err error) {
	var requests [partitions]*request
	byServer := map[*pipeline][]*request{}
	for i := range requests {
		if requests[i] = requestFor(i); requests[i] != nil {
			pipe := s.routes[i].Load()
			byServer[pipe] = append(byServer[pipe], requests[i])
		}
	}
	for pipe, its := range byServer {
		s.sendUnlessDown(ctx, pipe, its)
	}
	replies = make([]any, partitions)
	for i, r := range requests {
		if r != nil {
			replies[i], err = r.reply, cmp.Or(err, r.err)
		}
	}
	return replies, described(err)
}

// askPartition returns the strings in the reply to one request.
func (s *Store) askPartition(ctx context.Context, partition int, r *request) ([]string, error) {
	s.sendUnlessDown(ctx, s.routes[partition].Load(), []*request{r})
	return textsIn(r.reply), described(r.err)
}

// sendUnlessDown leaves the replies and the errors in the requests.
func (s *Store) sendUnlessDown(ctx context.Context, pipe *pipeline, requests []*request) {
	if err := s.refusal(ctx, pipe); err != nil && !isReply(err) {
		fail(requests, err)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, max(s.timeout, usageTimeout))
	defer cancel()
	s.keepSending(ctx, pipe.link, requests)
}

// textsIn returns the strings in replies that are lists.
func textsIn(replies ...any) (texts []string) {
	for _, reply := range replies {
		items, _ := reply.([]any)
		for _, item := range items {
			if text, ok := item.(string); ok {
				texts = append(texts, text)
			}
		}
	}
	return texts
}

// parseAll returns what it can read, and an error if that is not all.
func parseAll[T any](texts []string, parse func(string) (T, error)) (all []T, firstErr error) {
	for _, text := range texts {
		if v, err := parse(text); err != nil {
			firstErr = cmp.Or(firstErr, described(err))
		} else {
			all = append(all, v)
		}
	}
	return all, firstErr
}
