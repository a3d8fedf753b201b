package server

import "os"

// heapFloor is never touched, so the system gives it no memory.
var heapFloor []byte

// SpaceOutCollections has the garbage collector wait for about 32 MiB of garbage, where it would
// run at every 4. A server's live heap is small, and at full load it would collect over a hundred
// times a second. The runtime has no setting for a least heap, so this holds one. GOGC or GOMEMLIMIT turns it off.
func SpaceOutCollections() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" && heapFloor == nil {
		heapFloor = make([]byte, 32<<20)
	}
}
