// Package spool keeps lists of records in a temporary file, so that memory need not grow with them.
package spool

import (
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

// List is records in the order written. A record is any series of Int and Text, closed by End,
// and must be read back as the same series.
type List struct {
	file    *File
	written []extent
	tail    []byte
}

// NewList returns an empty list.
func (f *File) NewList() *List { return &List{file: f} }

// Int adds a number. Those near zero take the least room.
func (l *List) Int(n int64) {
	zigzag := uint64(n<<1 ^ n>>63)
	for ; zigzag >= 0x80; zigzag >>= 7 {
		l.tail = append(l.tail, byte(zigzag)|0x80)
	}
	l.tail = append(l.tail, byte(zigzag))
}

// Text adds a string.
func (l *List) Text(b []byte) {
	l.Int(int64(len(b)))
	l.tail = append(l.tail, b...)
}

// End closes a record.
func (l *List) End() {
	if len(l.tail) >= chunkSize {
		l.flush()
	}
}

// Seal moves all of the list out of memory.
func (l *List) Seal() {
	if len(l.tail) > 0 {
		l.flush()
	}
	l.tail = nil
}

func (l *List) flush() {
	if e, ok := l.file.write(l.tail); ok {
		l.written = append(l.written, e)
	}
	l.tail = l.tail[:0]
}

// Read returns a cursor at the first record. The list must not grow while it is read.
func (l *List) Read() *Cursor { return &Cursor{list: l} }

// Cursor reads a [List].
type Cursor struct {
	list   *List
	chunks int
	chunk  []byte
	at     int
	buffer []byte
}

// More reports whether a record follows.
func (c *Cursor) More() bool { return c.at < len(c.chunk) || c.load() }

func (c *Cursor) load() bool {
	l := c.list
	c.chunk, c.at = nil, 0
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
		c.chunk, c.buffer = l.tail, nil
	}
	c.chunks++
	return len(c.chunk) > 0
}

// Int reads a number.
func (c *Cursor) Int() int64 {
	var zigzag uint64
	for shift := uint(0); ; shift += 7 {
		b := c.chunk[c.at]
		c.at++
		if zigzag |= uint64(b&0x7f) << (shift & 63); b < 0x80 {
			return int64(zigzag>>1) ^ -int64(zigzag&1)
		}
	}
}

// Text reads a string, which lasts until More is called.
func (c *Cursor) Text() []byte {
	n := int(c.Int())
	c.at += n
	return c.chunk[c.at-n : c.at]
}
