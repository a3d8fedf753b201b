package diskstore

import (
	"bytes"
	"hash/crc32"
	"iter"

	bolt "go.etcd.io/bbolt"
)

// version is that of everything in the file, down to the encoding of a key's state.
const version = "1"

// The file has one bucket, and a key's first byte says what it holds.
var (
	bucketName = []byte("tidegate")
	versionKey = []byte("format")
	secretKey  = []byte("key")
)

const (
	recordPrefix = 'r' // and a record's ID: when it expires, then its value
	usagePrefix  = 'u' // and a usageID and a number: a segment
	valuePrefix  = 'v' // and a name: what was saved

	totalPrefix  = 't' // and a period and a key: what the key has used, for billing
	periodPrefix = 'p' // and a period that has totals: when it expires
	noticePrefix = 'n' // and a notice: when it is due
	writerPrefix = 'w' // and a writer of totals: when it is forgotten, then the number of its last batch
	marksPrefix  = 'm' // and a page of marks: when it is forgotten, then a bit for each
)

func key(prefix byte, name string) []byte { return append([]byte{prefix}, name...) }

// table is the bucket during a transaction. bbolt checks none of its data, so the table keeps the
// sum of every entry's checksum as the bucket's sequence. That finds lost entries as well as changed ones.
type table struct{ bucket *bolt.Bucket }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint64 {
	return uint64(crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value))
}

func (t table) get(key []byte) []byte { return t.bucket.Get(key) }

// set stores value, which must not change before the transaction ends. An empty value removes the key.
func (t table) set(key, value []byte) error {
	sum := t.bucket.Sequence()
	if old := t.get(key); old != nil {
		sum -= checksum(key, old)
	}
	if len(value) > 0 {
		sum += checksum(key, value)
	}
	if err := t.bucket.SetSequence(sum); err != nil {
		return err
	}
	if len(value) == 0 {
		return t.bucket.Delete(key)
	}
	return t.bucket.Put(key, value)
}

// scan yields, in order, the entries whose keys start with prefix.
func (t table) scan(prefix ...byte) iter.Seq2[[]byte, []byte] { return t.scanFrom(prefix, prefix) }

// scanFrom is scan from a key on.
func (t table) scanFrom(from, prefix []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		c := t.bucket.Cursor()
		key, value := c.Seek(from)
		for key != nil && bytes.HasPrefix(key, prefix) && yield(key, value) {
			key, value = c.Next()
		}
	}
}

func (t table) isWhole() bool {
	var sum uint64
	for key, value := range t.scan() {
		sum += checksum(key, value)
	}
	return sum == t.bucket.Sequence()
}
