package listen

import (
	"net"
	"syscall"
)

// setCork tells the kernel whether to hold back a packet that is not full, and reports whether it could.
func setCork(c net.Conn, corked bool) (done bool) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return false
	}
	value := 0
	if corked {
		value = 1
	}
	raw, err := tcp.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			done = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_CORK, value) == nil
		})
	}
	return err == nil && done
}
