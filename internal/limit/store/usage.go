package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Usage is implemented by a store that can also keep what each key has used in each period, for
// billing, and the notices that those totals give rise to.
type Usage interface {
	// AddUsage does what [Total.Add] does for each entry, and files the notices in the same atomic
	// step. A batch takes effect once however often it is sent, so after an error it must be sent
	// again, ahead of its writer's later ones. AddUsage reports whether it filed a notice.
	AddUsage(ctx context.Context, b *UsageBatch) (filed bool, err error)
	// UsagePartition returns the same number for keys whose totals are kept together.
	UsagePartition(key string) int
	// UsagePeriods returns the periods that are kept for a rule, in any order.
	UsagePeriods(ctx context.Context, rule string) ([]Period, error)
	// ReadUsage returns the total of each key, with nil for one that has none.
	ReadUsage(ctx context.Context, p Period, keys ...string) ([]*Total, error)
	// ScanUsage visits each of a period's totals once, holding only a page of them at a time.
	ScanUsage(ctx context.Context, p Period, visit func(*Total) error) error

	// ClaimNotices returns some notices that are due, and puts them off for hold, so that no other
	// node delivers them meanwhile. It may return some along with an error.
	ClaimNotices(ctx context.Context, hold time.Duration) ([]Notice, error)
	// PostponeNotice makes a notice due after wait, unless it has been removed.
	PostponeNotice(ctx context.Context, n Notice, wait time.Duration) error
	// RemoveNotice ends a notice's delivery.
	RemoveNotice(ctx context.Context, n Notice) error
}

// Bounds on the keeping of usage.
const (
	// MaxTotal is where a total stops growing. Lua's doubles are exact up to here.
	MaxTotal = 1<<53 - 1
	// WritersKept is how long a store remembers which batch a writer sent last, and the marks that it has met.
	WritersKept = 35 * 24 * time.Hour
	// NoLimit is the limit of a total that has none.
	NoLimit = -1
)

// Period is a day, a week or a month of one rule. The keys that share it may differ in when it
// began: months that end on February 28 begin from January 28 to 31.
type Period struct {
	Rule string
	Ends int64 // in Unix seconds
	Days int64 // 1, 7 or 30
}

// String returns the period's name in a store.
func (p Period) String() string { return fmt.Sprintf("%s/%d/%d", p.Rule, p.Ends, p.Days) }

// ParsePeriod reads what [Period.String] wrote.
func ParsePeriod(text string) (p Period, err error) {
	rule, numbers, _ := strings.Cut(text, "/")
	p.Rule = rule
	_, err = parseNumbers(numbers+"/", "/", &p.Ends, &p.Days)
	return p, err
}

// Terms are what a key was charged under. Of two charges, those of the later one stand.
type Terms struct {
	At    int64 // when, in Unix milliseconds
	Limit int64 // as stated, or NoLimit
	// Plan has no spaces, and may be empty. Currency is set if amounts are millionths of it.
	Plan, Currency string
}

// String returns the terms as they stand at the end of a stored total.
func (t Terms) String() string { return fmt.Sprintf("%d %d %s %s", t.At, t.Limit, t.Plan, t.Currency) }

// UsageEntry is a change to one key's total. Tickets and state directories hold it.
type UsageEntry struct {
	Period
	Key    string
	Starts int64 // in Unix seconds
	Terms
	// Amount is negative for a correction, which may reach the store before the charge that it corrects.
	Amount int64
	// Credit is given back without belonging to any charge, so it takes the total no lower than 0.
	Credit int64 `json:",omitzero"`
	// Shares are the percentages of the limit that call for a notice, in rising order.
	Shares []int64 `json:",omitzero"`
	// Expires is when the period is forgotten, in Unix seconds.
	Expires int64
	// Once is set for a correction that several nodes may send. Only the first entry with a mark counts.
	Once Mark `json:",omitzero"`
}

// Mark names a correction. A store keeps one bit for it, so a series should have few gaps, and stay in one partition.
type Mark struct {
	Series string
	Serial uint64
}

// MarksPerPage is how many marks' bits are stored together.
const MarksPerPage = 1 << 14

// Bit returns the name of the mark's page, and its place there.
func (m Mark) Bit() (page string, place int) {
	return m.Series + "/" + strconv.FormatUint(m.Serial/MarksPerPage, 10), int(m.Serial % MarksPerPage)
}

// UsageBatch is the entries that one process sends together. It numbers its batches from 1.
type UsageBatch struct {
	Writer   string
	Sequence int64
	Entries  []*UsageEntry
}

// Total is what one key has used in one period.
type Total struct {
	Period
	Key      string
	Used     int64
	Notified int64 // the highest share that has had its notice
	Starts   int64
	Terms
}

// Add applies an entry to a total, which may be the zero one, and returns the notices to file.
// redisstore/lua/usage.lua does the same.
func (t *Total) Add(e *UsageEntry, now time.Time) (notices []Notice) {
	if t.Starts == 0 {
		t.Period, t.Key, t.Starts = e.Period, e.Key, e.Starts
	}
	if e.At >= t.At {
		t.Terms = e.Terms
	}
	t.Used = min(t.Used+e.Amount, MaxTotal)
	t.Used -= max(min(e.Credit, t.Used), 0)
	for _, share := range e.Shares {
		if share > t.Notified && t.Limit > 0 && t.Used*100 >= t.Limit*share {
			t.Notified = share
			notices = append(notices, Notice{*t, now.UnixMilli()})
		}
	}
	return notices
}

// Value returns what a store keeps under the total's period and key.
func (t *Total) Value() string {
	return fmt.Sprintf("%d %d %d %v", t.Used, t.Notified, t.Starts, t.Terms)
}

// ParseTotal reads what [Total.Value] wrote.
func ParseTotal(p Period, key, value string) (*Total, error) {
	t := &Total{Period: p, Key: key}
	names, err := parseNumbers(value, " ", &t.Used, &t.Notified, &t.Starts, &t.At, &t.Limit)
	t.Plan, t.Currency, _ = strings.Cut(names, " ")
	return t, err
}

// Notice says that a total has reached the share of its limit that is its Notified.
type Notice struct {
	Total Total
	Filed int64 // in Unix milliseconds
}

// String returns the notice as a store keeps it.
func (n Notice) String() string {
	return fmt.Sprintf("%d\n%v\n%s\n%s", n.Filed, n.Total.Period, n.Total.Value(), n.Total.Key)
}

// ParseNotice reads what [Notice.String] wrote.
func ParseNotice(text string) (n Notice, err error) {
	rest, err := parseNumbers(text, "\n", &n.Filed)
	if err != nil {
		return n, err
	}
	name, rest, _ := strings.Cut(rest, "\n")
	value, key, _ := strings.Cut(rest, "\n")
	period, err := ParsePeriod(name)
	if err != nil {
		return n, err
	}
	total, err := ParseTotal(period, key, value)
	n.Total = *total
	return n, err
}

// parseNumbers reads the numbers that text starts with, each followed by separator.
func parseNumbers(text, separator string, numbers ...*int64) (rest string, err error) {
	rest = text
	for _, n := range numbers {
		var digits string
		digits, rest, _ = strings.Cut(rest, separator)
		if *n, err = strconv.ParseInt(digits, 10, 64); err != nil {
			return "", fmt.Errorf("the stored usage %.64q is damaged", text)
		}
	}
	return rest, nil
}
