package listen

import (
	"io"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestALargeAnswerBeginsWithTheWriteThatCorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := servePipes(t, HTTPOptions{}).open(head("/endless", 0))
		defer c.Close()
		if n, err := c.Read(make([]byte, 1<<20)); n != httpBufferBytes { // a pipe keeps writes apart
			t.Errorf("the first write has %d bytes: %v", n, err)
		}
	})
}

func TestTheCorkComesOutWhenTheWriterPauses(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	client, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	socket, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	c := newConnections(1, nil).admit(socket)
	defer c.Close()
	raw, _ := socket.(*net.TCPConn).SyscallConn()
	corked := func() (value int) {
		_ = raw.Control(func(fd uintptr) { value, _ = syscall.GetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_CORK) })
		return value
	}

	for range 3 {
		if !setCork(socket, true) || corked() == 0 { // so that only the write can have taken it out
			t.Fatal("the socket takes no cork")
		}
		_, _ = c.Write(make([]byte, httpBufferBytes))
		_, _ = c.Write([]byte("end"))
		if _, err := io.ReadFull(client, make([]byte, httpBufferBytes+len("end"))); err != nil {
			t.Fatal(err)
		}
		for began := time.Now(); corked() != 0; time.Sleep(time.Millisecond) {
			if time.Since(began) > time.Minute {
				t.Fatal("the cork is still in")
			}
		}
	}
}
