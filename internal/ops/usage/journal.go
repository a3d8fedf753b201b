package usage

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// A journal is a segment's copy in the state directory. It is written before a request goes on, and
// not synced, since the system's cache outlasts the process. It is a stored format.
//
// Each change has one record: a head with what further requests add to, and then the rest as JSON.
// Those requests overwrite the head, so the file grows with the keys and not with the requests.
//
//	checksum uint32 | length of the JSON uint32 | Amount int64 | Credit int64 | At int64 | JSON | padding
//
// Records start at multiples of the head's size. So no head lies across two pages or sectors, where
// a crash could tear it, and a reader can find the record after a damaged one.
type journal struct {
	path string
	file *os.File // nil until it is first written
	size int64
	// behind has the changes whose last write failed, as on a full disk.
	behind []*change
}

const headSize = 32

// record is where a change is in its journal.
type record struct {
	offset   int64
	length   uint32 // of the JSON
	checksum uint32 // of the JSON
	unsaved  []byte // the whole record, until that has been written once
	isBehind bool
}

// recordBody is a record's JSON.
type recordBody struct {
	Sequence int64
	*store.UsageEntry
}

var journalName = regexp.MustCompile(`^usage-(\w+)-\d+\.journal$`)

// newJournal names the file so that a writer's journals are listed in the order of their batches.
func newJournal(dir, writer string, firstSequence int64) *journal {
	return &journal{path: filepath.Join(dir, fmt.Sprintf("usage-%s-%012d.journal", writer, firstSequence))}
}

func padded(length int) int { return (length + headSize - 1) / headSize * headSize }

// place gives a new change the next record.
func (j *journal) place(c *change) {
	body, _ := json.Marshal(recordBody{c.sequence, &c.UsageEntry}) // it has only numbers and strings
	c.record = record{offset: j.size, length: uint32(len(body)), checksum: crc32.ChecksumIEEE(body), unsaved: make([]byte, headSize+padded(len(body)))}
	copy(c.unsaved[headSize:], body)
	j.size += int64(len(c.unsaved))
}

// update brings a change's record up to date, or else leaves that to catchUp.
func (j *journal) update(c *change) error {
	if c.length == 0 {
		j.place(c)
	}
	err := j.write(c)
	if err != nil && !c.isBehind {
		c.isBehind, j.behind = true, append(j.behind, c)
	}
	return err
}

func (j *journal) catchUp() error {
	for ; len(j.behind) > 0; j.behind = j.behind[1:] {
		if err := j.write(j.behind[0]); err != nil {
			return err
		}
		j.behind[0].isBehind = false
	}
	return nil
}

func (j *journal) write(c *change) (err error) {
	if j.file == nil {
		if j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
			return err
		}
	}
	data := c.unsaved
	if data == nil {
		data = make([]byte, headSize)
	}
	if clear(data[:headSize]); !c.withdrawn {
		binary.LittleEndian.PutUint32(data[4:], c.length)
		binary.LittleEndian.PutUint64(data[8:], uint64(c.Amount))
		binary.LittleEndian.PutUint64(data[16:], uint64(c.Credit))
		binary.LittleEndian.PutUint64(data[24:], uint64(c.At))
		binary.LittleEndian.PutUint32(data, crc32.Update(c.checksum, crc32.IEEETable, data[4:headSize]))
	}
	if _, err = j.file.WriteAt(data, c.offset); err == nil {
		c.unsaved = nil
	}
	return err
}

// close does nothing without a journal.
func (j *journal) close() {
	if j != nil && j.file != nil {
		_ = j.file.Close() // whatever still matters has been synced
		j.file = nil
	}
}

// remove is for when the store has confirmed the last of the journal's batches.
func (j *journal) remove() error {
	if j == nil {
		return nil
	}
	j.close()
	if err := os.Remove(j.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// loadJournals returns the segments that ledgers have left in dir, each writer's in order.
func loadJournals(dir string) (left []*sealed, err error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		name := journalName.FindStringSubmatch(f.Name())
		if name == nil {
			continue
		}
		if _, isOpen := openWriters.Load(name[1]); isOpen {
			continue
		}
		j := &journal{path: filepath.Join(dir, f.Name())}
		data, err := os.ReadFile(j.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // another ledger may just have sent it
			return nil, err
		}
		left = append(left, &sealed{batches: batchesOf(name[1], readRecords(data)), discard: j.remove})
	}
	return left, nil
}

// readRecords passes over whatever is not a whole record.
func readRecords(data []byte) (changes []*change) {
	for len(data) >= headSize {
		head := data[:headSize]
		data = data[headSize:]
		length := binary.LittleEndian.Uint32(head[4:])
		if length == 0 || int64(length) > int64(len(data)) {
			continue
		}
		c, text := new(change), data[:length]
		body := recordBody{UsageEntry: &c.UsageEntry}
		if crc32.Update(crc32.ChecksumIEEE(text), crc32.IEEETable, head[4:]) != binary.LittleEndian.Uint32(head) || json.Unmarshal(text, &body) != nil {
			continue
		}
		number := func(at int) int64 { return int64(binary.LittleEndian.Uint64(head[at:])) }
		c.sequence, c.Amount, c.Credit, c.At = body.Sequence, number(8), number(16), number(24)
		changes, data = append(changes, c), data[min(padded(len(text)), len(data)):]
	}
	return changes
}
