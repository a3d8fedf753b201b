// Package redistest runs real Redis servers on free loopback ports for tests
// and benchmarks. Each is stopped when its test ends. A missing server program
// fails the test; nothing is skipped.
package redistest

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// programVariable names the environment variable that picks the server
// program, such as valkey-server. The default is redis-server.
const programVariable = "TIDEGATE_TEST_REDIS"

// patience is how long anything may take on a busy machine.
const patience = 30 * time.Second

// T is the part of testing.TB that this package needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Server is one server process.
type Server struct {
	// Addr is its host and port, which a restart keeps.
	Addr string

	t       T
	dir     string
	args    []string
	process *os.Process
	exited  chan struct{}
}

// Start runs an empty server. Each setting is a line of redis.conf, such as "maxmemory 1mb".
func Start(t T, settings ...string) *Server {
	t.Helper()
	return start(t, func(port string) []string { return append([]string{"port " + port}, settings...) })
}

func start(t T, settings func(port string) []string, args ...string) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "redistest")
	must(t, err)
	config := filepath.Join(dir, "redis.conf")
	s := &Server{t: t, dir: dir, args: append([]string{config}, args...)}
	t.Cleanup(func() {
		s.Kill()
		_ = os.RemoveAll(dir)
	})
	for range 5 { // except on Linux, another process may take a free port first
		port := FreePort(t)
		s.Addr = "127.0.0.1:" + port
		lines := append([]string{"bind 127.0.0.1", `save ""`}, settings(port)...)
		must(t, os.WriteFile(config, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
		if s.launch() {
			return s
		}
	}
	t.Fatalf("redistest: the server did not start:\n%s", s.log())
	return nil
}

var listening = regexp.MustCompile(`Ready to accept connections|\+monitor master`)

// launch reports whether the process came up.
func (s *Server) launch() bool {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	must(s.t, err)
	defer log.Close()
	cmd := exec.Command(cmp.Or(os.Getenv(programVariable), "redis-server"), s.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = s.dir, log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		s.t.Fatalf("redistest: %v; install Redis 7 or later, or name a server program in %s", err, programVariable)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	up := false
	Eventually(s.t, "the server starts", func() bool {
		select {
		case <-exited:
			return true
		default:
			up = listening.MatchString(s.log())
			return up
		}
	})
	return up
}

func (s *Server) log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return string(text)
}

// URL returns the server's address as redisstore.Open takes it.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client returns a new client with go-redis's default settings.
func (s *Server) Client() *redis.Client {
	return closing(s.t, redis.NewClient(&redis.Options{Addr: s.Addr}))
}

// Do runs one command, which must succeed.
func (s *Server) Do(args ...any) any {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, ReadTimeout: patience})
	defer client.Close()
	reply, err := client.Do(context.Background(), args...).Result()
	if err != nil {
		s.t.Fatalf("redistest: %v: %v", args, err)
	}
	return reply
}

// Info returns one field of INFO, or "" if there is none.
func (s *Server) Info(field string) string {
	s.t.Helper()
	text, _ := s.Do("INFO", "ALL").(string)
	_, rest, _ := strings.Cut(text, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Freeze stops the process with its sockets open, as a hung machine would.
func (s *Server) Freeze() { must(s.t, freeze(s.process)) }

// Thaw undoes Freeze.
func (s *Server) Thaw() { must(s.t, thaw(s.process)) }

// Kill ends the process at once.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // fails only if it has ended already
		<-s.exited
	}
}

// Restart kills the server if it runs, and starts it again with what it last saved.
func (s *Server) Restart() {
	s.t.Helper()
	if s.Kill(); !s.launch() {
		s.t.Fatalf("redistest: the server did not restart:\n%s", s.log())
	}
}

func (s *Server) port() string { return s.Addr[strings.LastIndexByte(s.Addr, ':')+1:] }

// Eventually waits until done reports true, and fails the test after 30 seconds.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// FreePort returns a loopback port that nothing listens on just now. On Linux the system gives it to nobody
// else until the test ends, so a server can stop and come back there, and no other test's answers meanwhile.
func FreePort(t T) string {
	t.Helper()
	return strconv.Itoa(reservePort(t))
}

// FreeAddr is [FreePort] with its host.
func FreeAddr(t T) string {
	t.Helper()
	return "127.0.0.1:" + FreePort(t)
}

func closing[Client redis.UniversalClient](t T, client Client) Client {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("redistest: %v", err)
	}
}
