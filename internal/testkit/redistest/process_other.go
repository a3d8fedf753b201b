//go:build !linux

package redistest

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

func freeze(p *os.Process) error { return exec.Command("kill", "-STOP", strconv.Itoa(p.Pid)).Run() }

func thaw(p *os.Process) error { return exec.Command("kill", "-CONT", strconv.Itoa(p.Pid)).Run() }

func reservePort(t T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
