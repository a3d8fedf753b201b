// Package gatewaytest runs the configurations under examples/ in the real nginx, Caddy and Traefik,
// with nothing changed but their ports.
package gatewaytest

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// Program names a gateway, its executable and its folder under examples/.
type Program string

// The programs.
const (
	Nginx   Program = "nginx"
	Caddy   Program = "caddy"
	Traefik Program = "traefik"
)

func (p Program) args(dir string) []string {
	return map[Program][]string{
		Nginx:   {"-p", dir, "-e", "stderr", "-c", "nginx.conf"},
		Caddy:   {"run", "--config", "Caddyfile"},
		Traefik: {"--configFile", "traefik.yaml"},
	}[p]
}

// Start runs the configuration in folder, with Tidegate and the application at the given loopback
// addresses, and returns its URL once it serves. It asks for /ready to find that out.
func (p Program) Start(t redistest.T, folder, tidegate, app string) string {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%s: %v", p, err)
		}
	}
	addr := redistest.FreeAddr(t)
	edit := strings.NewReplacer(":8000", port(addr), ":8080", port(tidegate), ":3000", port(app))

	dir, err := os.MkdirTemp("", string(p))
	check(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	check(os.Chmod(dir, 0o755)) // nginx started by root runs its workers as nobody
	files, err := os.ReadDir(folder)
	check(err)
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(folder, file.Name()))
		check(err)
		check(os.WriteFile(filepath.Join(dir, file.Name()), []byte(edit.Replace(string(text))), 0o600))
	}

	var output strings.Builder
	ctx, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, string(p), p.args(dir)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+dir, "XDG_DATA_HOME="+dir)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 3*time.Second
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		defer stop()
		err = cmd.Run()
	}()
	t.Cleanup(func() {
		stop()
		<-exited
	})

	redistest.Eventually(t, string(p)+" serves", func() bool {
		select {
		case <-exited:
			t.Fatalf("%s: %v\n%s", p, err, &output)
		default:
		}
		return serves("http://" + addr + "/ready")
	})
	return "http://" + addr
}

func port(addr string) string { return addr[strings.LastIndexByte(addr, ':'):] }

// serves waits out the 404 that Traefik answers until it has read its routes.
func serves(url string) bool {
	res, err := (&http.Client{Timeout: 5 * time.Second}).Get(url)
	return err == nil && res.Body.Close() == nil && res.StatusCode != http.StatusNotFound
}
