package accesslog

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine is the longest line that is read, in bytes. Servers refuse requests well below it.
const maxLine = 256 << 10

// maxWindow bounds the memory that a zstd file can ask for, as the zstd command does.
const maxWindow = 128 << 20

var errTooLong = fmt.Errorf("longer than %d KiB", maxLine>>10)

// block is many whole lines, or the start of one that is too long. The log's last block has an
// error, if only io.EOF.
type block struct {
	text string
	err  error
}

// blockReader cuts the text of a log into blocks.
type blockReader struct {
	plain io.Closer
	text  io.Reader
	err   error
	// rest is what was read past the last block's end.
	rest []byte
	// skipping is set while the rest of an overlong line is to come.
	skipping bool
}

func newBlockReader(log io.Reader) *blockReader {
	plain, err := decompress(bufio.NewReaderSize(log, 64<<10))
	if err != nil {
		return &blockReader{plain: io.NopCloser(nil), err: err}
	}
	text := bufio.NewReader(plain)
	start, err := text.Peek(1)
	if err != nil || start[0] < utf8.RuneSelf { // so there is no byte-order mark, and the decoder would only copy
		return &blockReader{plain: plain, text: text, err: err}
	}
	return &blockReader{plain: plain, text: transform.NewReader(text, unicode.BOMOverride(transform.Nop))}
}

func (r *blockReader) close() { _ = r.plain.Close() } // it has told of any fault when it was read

// next returns as many whole lines as the buffer holds, each ending in a plain newline. The text
// is the buffer's memory, so whatever outlasts the block must copy it.
func (r *blockReader) next(buffer []byte) block {
	n := copy(buffer, r.rest)
	for r.rest = r.rest[:0]; n < len(buffer) && r.err == nil; {
		var more int
		more, r.err = r.text.Read(buffer[n:])
		if n += more; r.skipping {
			_, after, found := bytes.Cut(buffer[:n], []byte("\n"))
			n, r.skipping = copy(buffer, after), !found
		}
	}
	if r.err == nil {
		end := bytes.LastIndexAny(buffer[:n-1], "\r\n")
		if end < 0 {
			r.skipping = buffer[n-1] != '\n'
			return block{string(buffer[:maxExcerpt]), errTooLong}
		}
		if buffer[end+1] == '\n' {
			end++
		}
		r.rest, n = append(r.rest, buffer[end+1:n]...), end+1
	}
	lines := unsafe.String(unsafe.SliceData(buffer), n)
	if strings.Contains(lines, "\r") {
		lines = strings.ReplaceAll(strings.ReplaceAll(lines, "\r\n", "\n"), "\r", "\n")
	}
	if strings.Contains(lines, "\x1b") {
		lines = colour.ReplaceAllString(lines, "")
	}
	return block{lines, r.err}
}

// decompress goes by a file's first bytes, since a pipe has no name.
func decompress(raw *bufio.Reader) (io.ReadCloser, error) {
	start, err := raw.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch magic := string(start); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		return gzip.NewReader(raw)
	case magic == "\x28\xb5\x2f\xfd", magic == "\x50\x2a\x4d\x18": // pzstd starts with a skippable frame
		d, err := zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	case hasShape(magic, "BZh0"):
		return io.NopCloser(bzip2.NewReader(raw)), nil
	case magic == "\xfd7zX":
		return nil, errors.New("compressed with xz; pipe it through xzcat")
	case magic == "PK\x03\x04":
		return nil, errors.New("a ZIP archive or a spreadsheet; unpack it, or save it as CSV")
	}
	return io.NopCloser(raw), nil
}

// colour matches the codes that Compose and Caddy write for a terminal.
var colour = regexp.MustCompile("\x1b\\[[0-9;]*[mK]")
