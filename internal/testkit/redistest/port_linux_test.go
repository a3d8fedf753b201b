package redistest

import (
	"net"
	"testing"
)

// The system has some thousands of ports to choose from, so without the reservations dozens of these would collide.
func TestAFreePortGoesToNobodyElse(t *testing.T) {
	reserved := map[string]bool{}
	for range 200 {
		reserved[FreeAddr(t)] = true
	}
	for range 2000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		must(t, listener.Close())
		if addr := listener.Addr().String(); reserved[addr] {
			t.Fatalf("%s was given away", addr)
		}
	}
}
