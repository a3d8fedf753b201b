package main

import (
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// lab holds the processes and files of one run. It is a [redistest.T].
type lab struct {
	dir      string
	cleanups []func()
}

func newLab() *lab {
	l := new(lab)
	dir, err := os.MkdirTemp("", "tidegate-bench")
	l.check(err)
	l.dir = dir
	l.Cleanup(func() { os.RemoveAll(dir) })
	if *binary == "" {
		*binary = filepath.Join(dir, "tidegate.exe")
		if out, err := exec.Command("go", "build", "-C", "..", "-o", *binary, "./cmd/tidegate").CombinedOutput(); err != nil {
			l.Fatalf("%v: %s", err, out)
		}
	}
	return l
}

func (l *lab) Helper()          {}
func (l *lab) Cleanup(f func()) { l.cleanups = append(l.cleanups, f) }

func (l *lab) Fatalf(format string, args ...any) {
	l.close()
	log.Fatalf(format, args...)
}

func (l *lab) check(err error) {
	if err != nil {
		l.Fatalf("%v", err)
	}
}

func (l *lab) close() {
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
}

func (l *lab) write(name, content string) string {
	path := filepath.Join(l.dir, name)
	l.check(os.MkdirAll(filepath.Dir(path), 0o700))
	l.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (l *lab) freePort() string {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	l.check(err)
	defer socket.Close()
	_, port, _ := net.SplitHostPort(socket.Addr().String())
	return port
}

func (l *lab) freeAddr() string { return "127.0.0.1:" + l.freePort() }

// run starts a program with no variables but env. The function that it returns ends the process,
// and says how much CPU it used.
func (l *lab) run(env []string, program string, args ...string) (stop func() time.Duration) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append([]string{}, env...), os.Stderr
	l.check(cmd.Start())
	stop = func() time.Duration {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	l.Cleanup(func() { stop() })
	return stop
}
