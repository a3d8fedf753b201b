package algo

// Log is the state of a sliding log: every charge that still counts, oldest first.
//
// Entries hold running totals, so that any span's usage is one subtraction.
// Only differences matter, so the totals may wrap.
type Log struct {
	entries []logEntry
	total   int64
	// few is where a short log's entries lie, which saves it a cache miss and all allocation.
	few [2]logEntry
}

type logEntry struct {
	at     int64
	before int64 // the running total before this entry
}

// search returns the first entry that satisfies found, which must hold for all
// later entries too. It gallops from the oldest, where the answer nearly always is.
func (log *Log) search(found func(logEntry) bool) int {
	low, step := 0, 1
	for low+step <= len(log.entries) && !found(log.entries[low+step-1]) {
		low, step = low+step, 2*step
	}
	for step /= 2; step > 0; step /= 2 {
		if low+step <= len(log.entries) && !found(log.entries[low+step-1]) {
			low += step
		}
	}
	return low
}

// after returns the first entry later than t.
func (log *Log) after(t int64) int {
	if len(log.entries) == 0 || log.entries[0].at > t {
		return 0
	}
	return log.search(func(e logEntry) bool { return e.at > t })
}

// from returns the units in entry i and all later ones.
func (log *Log) from(i int) int64 {
	if i == len(log.entries) {
		return 0
	}
	return log.total - log.entries[i].before
}

func (log *Log) newest() int64 {
	if len(log.entries) == 0 {
		return 0
	}
	return log.entries[len(log.entries)-1].at
}

// Used implements [State].
func (log *Log) Used(l *Limit, now int64) int64 {
	used := log.from(log.after(now - l.per))
	if now < log.newest() {
		return max(used, l.Count)
	}
	return used
}

// RestsAt implements [State].
func (log *Log) RestsAt(l *Limit) int64 {
	if len(log.entries) == 0 {
		return 0
	}
	return log.newest() + l.per
}

func (log *Log) turn(l *Limit, now, cost int64) int64 {
	turn := max(now, log.newest())
	if log.from(0) <= l.Count-cost {
		return turn
	}
	stays := log.search(func(e logEntry) bool { return log.total-e.before <= l.Count-cost })
	return max(turn, log.entries[stays-1].at+l.per)
}

func (log *Log) charge(l *Limit, now, at, cost int64) Receipt {
	log.entries = log.entries[log.after(now-l.per):]
	if at > log.newest() {
		log.push(logEntry{at, log.total})
	}
	log.total += cost
	return Receipt{At: log.newest()}
}

// push moves the live entries to another array now and then, which frees the expired ones. That
// array has room for as many again, so a long log is copied far less often than append would.
func (log *Log) push(e logEntry) {
	switch n := len(log.entries); {
	case n == 0 || n == cap(log.entries) && n < len(log.few):
		log.entries = append(log.few[:0], log.entries...)
	case n == cap(log.entries):
		log.entries = append(make([]logEntry, 0, 2*n), log.entries...)
	}
	log.entries = append(log.entries, e)
}

func (log *Log) refund(l *Limit, now int64, r Receipt, amount int64) bool {
	oldest, next := log.after(now-l.per), log.after(r.or(log.newest()))
	if next <= oldest {
		return false
	}
	amount = min(amount, log.from(oldest)-log.from(next))
	level := log.total - log.from(next) - amount
	for i := next - 1; i > oldest && log.entries[i].before-level > 0; i-- {
		log.entries[i].before = level
	}
	for i := next; i < len(log.entries); i++ {
		log.entries[i].before -= amount
	}
	log.total -= amount
	for len(log.entries) > 0 && log.from(len(log.entries)-1) == 0 {
		log.entries = log.entries[:len(log.entries)-1]
	}
	return true
}

// Booking overwrites nothing in a log, so a refund is enough.
func (*Log) prior() Prior                                      { return Prior{} }
func (*Log) restore(*Limit, int64, Receipt, int64, Prior) bool { return false }

func (log *Log) rebase(_ *Limit, from, to int64) {
	for i := range log.entries {
		log.entries[i].at -= from - to
	}
}

func (log *Log) reset() { *log = Log{} }
