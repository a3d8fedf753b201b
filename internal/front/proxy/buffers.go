package proxy

import (
	"strings"
	"sync"
)

const (
	// bulkBytes is the largest packet that the kernel makes, so a bigger buffer would save little more.
	bulkBytes = 64 << 10
	// eventBytes is for a stream of events, which holds its buffer for long and seldom fills it.
	eventBytes = 8 << 10
)

var (
	bulkBuffers  = sync.Pool{New: func() any { return new([bulkBytes]byte) }}
	eventBuffers = sync.Pool{New: func() any { return new([eventBytes]byte) }}
)

// Get implements [httputil.BufferPool]. It is called once the response's header is written.
func (x *exchange) Get() []byte {
	if x.events {
		return eventBuffers.Get().(*[eventBytes]byte)[:]
	}
	return bulkBuffers.Get().(*[bulkBytes]byte)[:]
}

// Put implements [httputil.BufferPool].
func (x *exchange) Put(buf []byte) {
	if x.events {
		eventBuffers.Put((*[eventBytes]byte)(buf))
	} else {
		bulkBuffers.Put((*[bulkBytes]byte)(buf))
	}
}

func isEventStream(contentType []string) bool {
	return len(contentType) > 0 && strings.HasPrefix(contentType[0], "text/event-stream")
}
