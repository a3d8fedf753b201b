package redisstore

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// scriptCall is the calls that share one run of the limit script. Either all are plain or none is.
// Lua pays for every argument, so each distinct key and each distinct op is sent once:
//
//	KEYS      the keys, and lastly the reply key if there is one
//	ARGV[1]   the plan, in bytes: for each call its size, how many times it is made if it is plain, and for
//	          each of its ops that op's number and its key's
//	ARGV[2]   the script's cutoff, and the number of the run or 0 if it has no reply key, as doubles; then a
//	          byte that is 1 if the calls are plain
//	ARGV[3…]  the ops, as appendOp packs them
//	reply     the number of the run and the time, as doubles; then resultFields doubles for each op of the plan,
//	          and after a patient one its algo.Prior; or for each plain call its keys' values beforehand, and a
//	          byte for how many times it passed
type scriptCall struct {
	request
	partition int
	plain     bool
	size      int           // in ops
	decisions int           // the calls in its plan
	done      chan struct{} // its batch's
	replyKey  *replyKey
	run       int64
	late      *scriptCall // has the outcome, once a doubt is cleared
	replySize int
	keys      []scriptKey
	byDigest  [256]byte // an open-addressed index of the keys' numbers
	ops       []algo.Op
	plan      []byte
}

// scriptKey is a key, and where the last plain call on it is in the plan and in the reply.
type scriptKey struct {
	address
	planAt, replyAt int32
}

// place is where in a reply a call finds its answer. Saved debts hold it.
type place struct {
	Offset int
	Behind int // how many takes share the answer and come first
}

const (
	replyHead    = 16 // bytes
	resultFields = 7
)

func fieldsOf(op *store.Op) int {
	if op.Patience > 0 {
		return resultFields + len(algo.Prior{})
	}
	return resultFields
}

// add appends a call.
func (sc *scriptCall) add(ops []*store.Op, keys []address) place {
	sc.size, sc.replySize = sc.size+len(ops), max(sc.replySize, replyHead)
	if sc.plain {
		return sc.addTakes(ops, keys)
	}
	at := place{Offset: sc.replySize}
	sc.decisions++
	sc.plan = append(sc.plan, byte(len(ops)))
	for i, op := range ops {
		question := op.Op
		question.Result = algo.Result{}
		sc.plan = append(sc.plan, sc.internOp(&question), sc.internKey(keys[i]))
		sc.replySize += 8 * fieldsOf(op)
	}
	return at
}

// internOp returns the number of an op, from 1, and appends the op if need be.
func (sc *scriptCall) internOp(op *algo.Op) byte {
	for i := range sc.ops {
		if known := &sc.ops[i]; known.Limit == op.Limit && known.Cost == op.Cost && (sc.plain || *known == *op) {
			return byte(i + 1)
		}
	}
	sc.ops = append(sc.ops, *op)
	return byte(len(sc.ops))
}

// internKey does the same for a key. A batch has too few keys to fill the index.
func (sc *scriptCall) internKey(key address) byte {
	slot := key.digest[0]
	for ; sc.byDigest[slot] != 0; slot++ {
		if k := sc.byDigest[slot]; sc.keys[k-1].address == key {
			return k
		}
	}
	sc.keys = append(sc.keys, scriptKey{address: key})
	sc.byDigest[slot] = byte(len(sc.keys))
	return sc.byDigest[slot]
}

// seal writes the script call's request.
func (sc *scriptCall) seal(s *Store, cutoff int64) {
	sc.request = s.limitScript.request(len(sc.keys)+int(flag(sc.replyKey != nil)), 2+len(sc.ops))
	text := make([]byte, 0, len(sc.keys)*(len(s.keyspace)+26)+16+len(sc.ops)*128)
	for _, key := range sc.keys {
		start := len(text)
		text = s.keyspace.appendKey(text, key.address)
		sc.args = append(sc.args, text[start:])
	}
	if sc.once = sc.replyKey == nil; !sc.once {
		sc.args = append(sc.args, sc.replyKey.name)
	}
	start := len(text)
	text = sc.appendHeader(text, cutoff)
	sc.args = append(sc.args, sc.plan, text[start:])
	for i := range sc.ops {
		start := len(text)
		text = s.calendars.appendEdges(appendOp(text, &sc.ops[i], sc.plain), sc.ops[i].Limit)
		sc.args = append(sc.args, text[start:])
	}
}

func (sc *scriptCall) appendHeader(to []byte, cutoff int64) []byte {
	return append(appendDoubles(to, cutoff, sc.run), flag(sc.plain))
}

// valueSize returns the length of a limit's value in Redis: prelude.lua's MAGIC, and then doubles.
func valueSize(l *algo.Limit) int { return 1 + 8*(4+l.Cells) }

// blankValue, cut to size, stands for a new key. Sending it costs the server less than making it.
var blankValue = [1 + 8*(4+algo.MaxCells)]byte{193}

func appendOp(to []byte, op *algo.Op, plain bool) []byte {
	l := op.Limit
	to = appendDoubles(to, l.Count, l.Per.Microseconds(), l.Capacity, op.Cost)
	to = append(binary.LittleEndian.AppendUint16(to, uint16(valueSize(l))), blankValue[:valueSize(l)]...)
	to = append(appendLayout(to, l), byte(l.Algorithm), byte(l.Cells))
	if plain {
		return to
	}
	to = appendDoubles(to, l.MostUsed, min(op.Patience, algo.Horizon).Microseconds(), (op.Earliest + time.Microsecond - 1).Microseconds(),
		op.Extra, time.Duration(op.Receipt.At).Microseconds(), op.Receipt.Slack)
	to = append(to, byte(op.Verb), flag(op.DryRun), flag(op.Always), flag(op.Advisory), flag(op.Patience > 0), flag(op.Prior != nil))
	if op.Prior != nil {
		to = appendDoubles(to, op.Prior[:]...)
	}
	if op.Verb == algo.Follow {
		to = appendDoubles(to, time.Duration(l.Carry.Since).Microseconds(), (time.Duration(l.Carry.Ends) + time.Microsecond - 1).Microseconds())
	}
	return to
}

// appendLayout appends the format of a limit's value for Lua's struct library, after its length.
func appendLayout(to []byte, l *algo.Limit) []byte {
	start := len(to)
	if to = append(to, "\x00<Bdddd"...); l.Cells > 0 {
		to = strconv.AppendInt(append(to, 'c'), 8*int64(l.Cells), 10)
	}
	to[start] = byte(len(to) - start - 1)
	return to
}

func appendDoubles(to []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		to = binary.LittleEndian.AppendUint64(to, math.Float64bits(float64(n)))
	}
	return to
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// In place of a retry time, these say why the script left a call undecided.
const foreign, noRoom = -1, -2

var (
	errFull         = errors.New("the server is out of memory, so it takes no new key")
	errForeignValue = errors.New("a limit's key holds a value that something else wrote")
	errBadReply     = errors.New("the reply is not one that the script gives")
)

// answer fills in the results of the call that was added at a place.
func (sc *scriptCall) answer(ops []*store.Op, at place) error {
	if sc.err != nil {
		return sc.err
	}
	reply, _ := sc.reply.(string)
	if len(reply) != sc.replySize {
		return errBadReply
	}
	if sc.plain {
		return answerTakes(ops, reply, at)
	}
	reply = reply[at.Offset:]
	for _, op := range ops {
		var field [resultFields + len(algo.Prior{})]int64
		for f := range fieldsOf(op) {
			field[f], reply = double(reply), reply[8:]
		}
		switch field[0] {
		case foreign:
			return errForeignValue
		case noRoom:
			return errFull
		}
		op.RetryAfter, op.Remaining, op.ResetAfter = micros(field[0]), field[1], micros(field[2])
		op.Delay, op.Moved = micros(field[3]), field[4]
		if op.Verb <= algo.Fill && op.Moved > 0 {
			op.Receipt = algo.Receipt{At: int64(micros(field[5])), Slack: field[6]}
		}
		if op.Delay > 0 && op.Moved > 0 {
			op.Prior = new(algo.Prior(field[resultFields:]))
		}
	}
	return nil
}

// double reads the whole number at the start of a reply.
func double(reply string) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(reply[:8]))))
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
