package accesslog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the longest line that is read, in bytes. Servers refuse requests well below it.
const MaxLine = 256 << 10

var errTooLong = fmt.Errorf("longer than %d KiB", MaxLine>>10)

// block is many whole lines, the start of one that is too long, or the error that ends the log.
type block struct {
	lines string
	err   error
}

// readAhead reads and unzips a log on another core. It ends with the log, or once stop is closed.
func readAhead(log io.Reader, stop <-chan struct{}) <-chan block {
	blocks := make(chan block, 4)
	send := func(b block) bool {
		select {
		case blocks <- b:
			return true
		case <-stop:
			return false
		}
	}
	go func() {
		defer close(blocks)
		text, err := decode(log)
		for err == nil {
			var lines string
			if lines, err = nextLines(text); errors.Is(err, errTooLong) {
				if !send(block{lines, err}) {
					return
				}
				err = skipLine(text)
			} else if !send(block{lines: lines}) {
				return
			}
		}
		send(block{err: err})
	}()
	return blocks
}

// decode undoes gzip, a byte-order mark and UTF-16. Other bytes stay as they are.
func decode(log io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReaderSize(log, 64<<10)
	log = raw
	if magic, _ := raw.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return nil, err
		}
		log = unzipped
	}
	return bufio.NewReaderSize(transform.NewReader(log, unicode.BOMOverride(transform.Nop)), MaxLine), nil
}

// nextLines returns as many whole lines as the buffer holds, each ending in a plain newline.
func nextLines(text *bufio.Reader) (string, error) {
	block, err := text.Peek(MaxLine)
	if err == nil {
		end := bytes.LastIndexAny(block[:MaxLine-1], "\r\n")
		if end >= 0 && block[end+1] == '\n' {
			end++
		}
		if end < 0 {
			return string(block[:maxExcerpt]), errTooLong
		}
		block = block[:end+1]
	}
	lines := string(block)
	if strings.Contains(lines, "\r") {
		lines = strings.ReplaceAll(strings.ReplaceAll(lines, "\r\n", "\n"), "\r", "\n")
	}
	_, _ = text.Discard(len(block)) // cannot fail for what Peek returned
	return lines, err
}

func skipLine(text *bufio.Reader) error {
	for {
		if _, err := text.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}
