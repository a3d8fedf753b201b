package redistest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// StartTwemproxy runs the real twemproxy in front of s, and returns its address.
func (s *Server) StartTwemproxy() string {
	s.t.Helper()
	addr, config := FreeAddr(s.t), filepath.Join(s.dir, "nutcracker.yml")
	pool := fmt.Sprintf("pool:\n  listen: %s\n  redis: true\n  servers:\n    - %s:1\n", addr, s.Addr)
	must(s.t, os.WriteFile(config, []byte(pool), 0o600))
	cmd := exec.Command("nutcracker", "--conf-file", config, "--stats-addr", "127.0.0.1", "--stats-port", FreePort(s.t))
	cmd.SysProcAttr = dieWithParent()
	must(s.t, cmd.Start())
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	Eventually(s.t, "twemproxy listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return addr
}
