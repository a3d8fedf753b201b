//go:build !linux

package listen

import "net"

// setCork does nothing, since TCP_CORK is Linux's.
func setCork(net.Conn, bool) bool { return false }
