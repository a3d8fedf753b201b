package redisstore

import (
	"slices"
	"sync"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// Plain calls go to take.lua, which only decides and stores. Each caller works out its own results from
// the values that the script found, since a fleet has many nodes and they share one server.

// In place of how many takes passed, these say why the script left a call undecided.
const foreignTake, noRoomToTake = 255, 254

// isPlain reports whether a call is only takes that cannot wait, each from a string key of its own.
func isPlain(ops []*store.Op, keys []address) bool {
	for i, op := range ops {
		if !op.IsPlain() || op.DryRun || op.Advisory || op.Patience > 0 ||
			op.Limit.Algorithm == algo.SlidingLog || slices.Contains(keys[:i], keys[i]) {
			return false
		}
	}
	return true
}

// addTakes appends a plain call. A lone take is merged with the last call on its key, if that is
// alike, so the calls on any one key keep their order.
func (sc *scriptCall) addTakes(ops []*store.Op, keys []address) place {
	start, offset := len(sc.plan), sc.replySize
	sc.plan = append(sc.plan, byte(len(ops)), 1)
	for i, op := range ops {
		o, k := sc.internOp(&algo.Op{Limit: op.Limit, Cost: op.Cost}), sc.internKey(keys[i])
		key := &sc.keys[k-1]
		if key.replyAt > 0 && len(ops) == 1 {
			last := sc.plan[key.planAt:]
			if size, times := last[0], last[1]; size == 1 && last[2] == o && times < noRoomToTake-1 {
				last[1]++
				sc.plan = sc.plan[:start]
				return place{Offset: int(key.replyAt), Behind: int(times)}
			}
		}
		key.planAt, key.replyAt = int32(start), int32(offset)
		sc.plan = append(sc.plan, o, k)
		sc.replySize += valueSize(op.Limit)
	}
	sc.replySize++
	sc.decisions++
	return place{Offset: offset}
}

// answerTakes fills in the results of a plain call, by deciding it again from where the script started.
func answerTakes(ops []*store.Op, reply string, at place) error {
	now, reply := int64(micros(double(reply[8:]))), reply[at.Offset:]
	steps := make([]algo.Step, 0, 4)
	for _, op := range ops {
		size := valueSize(op.Limit)
		steps, reply = append(steps, algo.Step{Op: &op.Op, Entry: entryOf(op.Limit, reply[:size])}), reply[size:]
	}
	defer func() {
		for _, s := range steps {
			spareEntries[s.Limit.Kind].Put(s.Entry)
		}
	}()
	passed := int(reply[0])
	switch passed {
	case foreignTake:
		return errForeignValue
	case noRoomToTake:
		return errFull
	}
	if ahead, first := int64(min(at.Behind, passed)), steps[0]; ahead > 0 {
		first.Ask(first.Limit, now, first.Cost) // catches the key up
		first.Charge(first.Limit, now, ahead*first.Cost)
	}
	algo.Apply(steps, now)
	refused := false
	for _, op := range ops {
		op.RoundToMicros()
		refused = refused || op.Refused()
	}
	if refused != (at.Behind >= passed) {
		return errBadReply
	}
	return nil
}

var spareEntries [algo.Kinds]sync.Pool

// entryOf decodes a value, into a spare entry if there is one.
func entryOf(l *algo.Limit, value string) *algo.Entry {
	var fields [4 + algo.MaxCells]int64
	for i := range len(value) / 8 {
		fields[i] = double(value[1+8*i:])
	}
	e, found := spareEntries[l.Kind].Get().(*algo.Entry)
	if !found {
		e = algo.NewEntry(l)
	}
	e.SetFromMicros(fields[:len(value)/8])
	return e
}
