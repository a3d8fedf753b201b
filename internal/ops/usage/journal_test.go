package usage

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// openStill returns a ledger that has not been started, and so does only what it is told.
func openStill(t *testing.T, s store.Usage, state store.State) *Ledger {
	t.Helper()
	l, err := Open(s, state, quiet)
	check(t, err)
	t.Cleanup(func() { check(t, l.Close()) })
	return l
}

// crash leaves a ledger's files as they are, for the next one to find.
func crash(l *Ledger) { openWriters.Delete(l.tally.writer) }

func journalsIn(t *testing.T, state store.State) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(state.Dir(), "*.journal"))
	check(t, err)
	return paths
}

// nextRunHas starts a ledger, and checks the sum of all totals.
func nextRunHas(t *testing.T, s store.Usage, state store.State, want int64) {
	t.Helper()
	l, got := openStill(t, s, state), int64(0)
	check(t, l.Read(t.Context(), Query{Rule: period.Rule}, func(total *store.Total) error { got += total.Used; return nil }))
	if left := journalsIn(t, state); got != want || left != nil {
		t.Errorf("used %d with journals %q, want %d and none", got, left, want)
	}
}

func chargeTo(key any, amount int64) *store.UsageEntry {
	e := charge(amount)
	e.Key = fmt.Sprint(key)
	return e
}

func TestACrashLosesNothingAndCountsNothingTwice(t *testing.T) {
	shared, state := &unanswered{Usage: openDisk(t)}, openDisk(t)
	l := openStill(t, shared, state)
	const keys = 2*batchEntries + 1
	for key := range 2 * keys {
		l.Add(chargeTo(key%keys, 1))
	}
	shared.losing.Store(true)
	if l.Flush(t.Context()) == nil { // which leaves one batch of three in the store
		t.Fatal("the flush did not fail")
	}
	l.Add(charge(20))
	crash(l)
	shared.losing.Store(false)
	nextRunHas(t, shared, state, 2*keys+20)
}

func TestAJournalGrowsWithKeysAndNotWithRequests(t *testing.T) {
	state := openDisk(t)
	l := openStill(t, state, state)
	for i := range 1000 {
		e := charge(1)
		e.Plan = []string{"free", "pro"}[i%2]
		l.Add(e)
	}
	file, err := os.Stat(journalsIn(t, state)[0])
	if check(t, err); file.Size() > 600 {
		t.Errorf("one key on two plans takes %d bytes", file.Size())
	}
	crash(l)
	nextRunHas(t, state, state, 1000)
}

func TestADamagedRecordLosesOnlyItself(t *testing.T) {
	for want, damage := range map[int64]func([]byte) []byte{
		11:  func(data []byte) []byte { return data[:len(data)-2*headSize-1] },
		101: func(data []byte) []byte { data[len(data)/2]++; return data },
		110: func(data []byte) []byte { clear(data[:headSize]); return data },
		111: func(data []byte) []byte { return append(data, data[:headSize+5]...) },
	} {
		state := openDisk(t)
		l := openStill(t, state, state)
		for key, amount := range []int64{1, 10, 100} {
			l.Add(chargeTo(key, amount))
		}
		crash(l)
		path := journalsIn(t, state)[0]
		data, err := os.ReadFile(path)
		check(t, errors.Join(err, os.WriteFile(path, damage(data), 0o600)))
		nextRunHas(t, state, state, want)
	}
}

func TestAJournalCatchesUpWhenTheDiskHasRoomAgain(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer full.Close()
	state := openDisk(t)
	l := openStill(t, state, state)
	l.Add(chargeTo("a", 1))
	j := l.tally.open.journal
	j.file, full = full, j.file
	l.Add(chargeTo("a", 10))
	l.Add(chargeTo("b", 100))
	if l.tally.sync(nil) == nil {
		t.Error("a full disk gave no error")
	}
	j.file = full
	l.Add(chargeTo("c", 1000))
	check(t, l.tally.sync(nil))
	crash(l)
	nextRunHas(t, state, state, 1111)
}

func TestALedgerLeavesAloneTheJournalOfOneThatIsOpen(t *testing.T) {
	state := openDisk(t)
	first := openStill(t, state, state)
	first.Add(charge(1))
	check(t, openStill(t, state, state).Flush(t.Context()))
	first.Add(charge(10))
	check(t, first.Flush(t.Context()))
	nextRunHas(t, state, state, 11)
}

func TestACorrectionOutlastsACrashDuringItsClaim(t *testing.T) {
	shared, state := openDisk(t), openDisk(t)
	l := openStill(t, shared, state)
	l.Add(charge(500))
	correction, refused := *charge(-380), *charge(-7)
	correction.Once, refused.Once = l.NewMark("acme"), l.NewMark("acme")
	l.Correct([]store.UsageEntry{refused}, func() Claim { return Lost })
	l.Correct([]store.UsageEntry{correction}, func() Claim {
		crash(l)
		nextRunHas(t, shared, state, 120)
		return Unknown
	})
	other := openStill(t, shared, state)
	other.Correct([]store.UsageEntry{correction}, func() Claim { return Won })
	check(t, other.Flush(t.Context()))
	nextRunHas(t, shared, state, 120)
}

func TestUsageThatWasSavedWithoutAJournalCountsOnce(t *testing.T) {
	var data bytes.Buffer
	check(t, gob.NewEncoder(&data).Encode(struct {
		Batches []*store.UsageBatch
		Tally   []store.UsageEntry
	}{[]*store.UsageBatch{{Writer: "old", Sequence: 4, Entries: []*store.UsageEntry{charge(1)}}}, []store.UsageEntry{*charge(20)}}))
	state := openDisk(t)
	for range 2 { // as if the first run had crashed before it removed them
		check(t, state.Save(savedName, data.Bytes()))
		nextRunHas(t, state, state, 21)
	}
	if left, err := state.Load(savedName); left != nil || err != nil {
		t.Errorf("%d bytes are left, and the error is %v", len(left), err)
	}
}

func FuzzARecordIsReadAfterAnyDamage(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x02\x00\x00\x00"), "acme", int64(-5))
	f.Fuzz(func(t *testing.T, damage []byte, key string, amount int64) {
		j, c := newJournal(t.TempDir(), "w", 1), &change{UsageEntry: *chargeTo(Name(key), amount), sequence: 1}
		check(t, os.WriteFile(j.path, damage, 0o600))
		j.size = int64(padded(len(damage)))
		check(t, j.update(c))
		j.close()
		data, err := os.ReadFile(j.path)
		check(t, err)
		if read := readRecords(data); len(read) == 0 || fmt.Sprint(read[len(read)-1].UsageEntry) != fmt.Sprint(c.UsageEntry) {
			t.Errorf("read %d records, and the last is not %+v", len(read), c.UsageEntry)
		}
	})
}
