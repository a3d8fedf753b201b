// Package spool keeps lists of records in a temporary file, so that memory need not grow with them.
package spool

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
)

// chunkSize is how much of each list stays in memory. A list shorter than that never touches the disk.
const chunkSize = 16 << 10

// File holds any number of lists, and is safe for concurrent use. The zero value is ready.
//
// The first failure of the disk is kept for Err. After it, lists may be missing records.
type File struct {
	create sync.Once
	file   *os.File
	size   atomic.Int64
	err    atomic.Pointer[error]
}

// Err returns the first failure.
func (f *File) Err() error {
	if err := f.err.Load(); err != nil {
		return fmt.Errorf("temporary file (set TMPDIR to put it elsewhere): %w", *err)
	}
	return nil
}

// Close gives the space back.
func (f *File) Close() {
	if f.file != nil {
		_ = f.file.Close()
		_ = os.Remove(f.file.Name())
	}
}

func (f *File) ok(err error) bool {
	if err != nil {
		failure := err
		f.err.CompareAndSwap(nil, &failure)
	}
	return err == nil
}

func (f *File) write(chunk []byte) (extent, bool) {
	f.create.Do(func() {
		if file, err := os.CreateTemp("", "tidegate-replay-"); f.ok(err) {
			// Except on Windows an open file needs no name, and then not even a crash leaves it behind.
			_ = os.Remove(file.Name())
			f.file = file
		}
	})
	e := extent{f.size.Add(int64(len(chunk))) - int64(len(chunk)), len(chunk)}
	_, err := f.file.WriteAt(chunk, e.offset)
	return e, f.ok(err)
}

type extent struct {
	offset int64
	length int
}

// Records is a series of numbers and texts, which must be read back as the same series.
type Records []byte

// Int adds a number. Small ones take the least room, and negative ones the most.
func (r *Records) Int(n int64) {
	u := uint64(n)
	for ; u >= 0x80; u >>= 7 {
		*r = append(*r, byte(u)|0x80)
	}
	*r = append(*r, byte(u))
}

// Word adds a number in eight bytes, which is quicker for a large one.
func (r *Records) Word(n int64) { *r = binary.LittleEndian.AppendUint64(*r, uint64(n)) }

// Bytes adds a text.
func (r *Records) Bytes(text []byte) {
	r.Int(int64(len(text)))
	*r = append(*r, text...)
}

// String adds a text.
func (r *Records) String(text string) {
	r.Int(int64(len(text)))
	*r = append(*r, text...)
}

// List is records in the order written, each closed by End. It has only the latest in memory.
type List struct {
	Records
	file    *File
	written []extent
}

// NewList returns an empty list, with room for a chunk and the record that ends it.
func (f *File) NewList() *List {
	return &List{Records: make(Records, 0, chunkSize+chunkSize/8), file: f}
}

// NewShortList is [File.NewList] for one of very many lists, most of which stay short.
func (f *File) NewShortList() *List { return &List{Records: make(Records, 0, 64), file: f} }

// End closes a record.
func (l *List) End() {
	if len(l.Records) >= chunkSize {
		l.flush()
	}
}

// Seal moves all of the list out of memory, unless it has never needed the disk.
func (l *List) Seal() {
	if l.written == nil {
		return
	}
	if len(l.Records) > 0 {
		l.flush()
	}
	l.Records = nil
}

func (l *List) flush() {
	if e, ok := l.file.write(l.Records); ok {
		l.written = append(l.written, e)
	}
	l.Records = l.Records[:0]
}

// Cursor reads one [List] after another, in the same memory.
type Cursor struct {
	list   *List
	chunks int
	chunk  []byte
	at     int
	buffer []byte
	text   string // chunk again, once String needs it
}

// Open goes to the first record of a list, which must not grow while it is read.
func (c *Cursor) Open(l *List) { *c = Cursor{list: l, buffer: c.buffer} }

// More reports whether a record follows.
func (c *Cursor) More() bool { return c.at < len(c.chunk) || c.load() }

func (c *Cursor) load() bool {
	l := c.list
	c.chunk, c.text, c.at = nil, "", 0
	switch {
	case c.chunks < len(l.written):
		e := l.written[c.chunks]
		if cap(c.buffer) < e.length {
			c.buffer = make([]byte, e.length+e.length/8)
		}
		if _, err := l.file.file.ReadAt(c.buffer[:e.length], e.offset); l.file.ok(err) {
			c.chunk = c.buffer[:e.length]
		}
	case c.chunks == len(l.written):
		c.chunk = l.Records
	}
	c.chunks++
	return len(c.chunk) > 0
}

// Int reads a number.
func (c *Cursor) Int() (n int64) {
	for at, shift := c.at, uint(0); ; shift += 7 {
		b := c.chunk[at]
		at++
		if n |= int64(b&0x7f) << (shift & 63); b < 0x80 {
			c.at = at
			return n
		}
	}
}

// Word reads a number of eight bytes.
func (c *Cursor) Word() int64 {
	c.at += 8
	return int64(binary.LittleEndian.Uint64(c.chunk[c.at-8:]))
}

// Bytes reads a text, which lasts until More is called.
func (c *Cursor) Bytes() []byte {
	n := int(c.Int())
	c.at += n
	return c.chunk[c.at-n : c.at]
}

// String reads a text. It shares memory with its neighbours, so clone one that is to be kept for long.
func (c *Cursor) String() string {
	if c.text == "" {
		c.text = string(c.chunk)
	}
	n := len(c.Bytes())
	return c.text[c.at-n : c.at]
}
