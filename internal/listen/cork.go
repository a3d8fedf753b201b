package listen

// httpBufferBytes is the size of net/http's buffer for an HTTP/1 connection. A write of just that
// size begins a large one, whose rest and whose chunk's end follow in writes of their own.
const httpBufferBytes = 4 << 10

// corkBriefly has the kernel send only full packets until the writer pauses. Otherwise each piece
// of a large answer is a packet that wakes the client.
//
// A new goroutine runs as soon as a processor has nothing else to do, and at the latest when
// its creator waits. So the last bytes are held back only while the server is busy.
func (c *conn) corkBriefly() {
	c.corkMu.Lock()
	defer c.corkMu.Unlock()
	if !c.corked && setCork(c.Conn, true) {
		c.corked = true
		go c.uncork()
	}
}

func (c *conn) uncork() {
	c.corkMu.Lock()
	defer c.corkMu.Unlock()
	c.corked = false
	setCork(c.Conn, false)
}
