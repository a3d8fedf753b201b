package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/diskstore"
	"github.com/tidegate/tidegate/internal/listen"
)

const (
	stateOff    = "off"
	stateAdvice = "Give --state DIR to use another directory, or --state off to keep nothing across restarts"
)

// openState opens the state directory. A default one that cannot be written is not yet an error,
// since the node may have no need of it: see [node.checkUnkept].
func (n *node) openState() (err error) {
	dir := n.flags.state
	if dir == stateOff || cmp.Or(n.flags.config, n.flags.limit, n.flags.envoy.source()) == "" {
		return nil
	}
	isNew := false
	if dir == "" {
		if dir, n.unkept = n.flags.defaultStateDir(); n.unkept != nil {
			return nil
		}
		_, err := os.Lstat(dir)
		isNew = errors.Is(err, fs.ErrNotExist)
		if others := namesakes(dir); isNew && others != nil && n.flags.store == "" {
			n.log.Warn("nothing is saved for this rules file and --listen, so quotas and bans start fresh. "+
				"If you have changed either, give the old directory as --state", "others", strings.Join(others, " "))
		}
	}
	n.state, err = diskstore.Open(dir, diskstore.WithLogger(n.log))
	switch {
	case errors.Is(err, diskstore.ErrUnwritable) && n.flags.state == "":
		n.unkept = err
	case errors.Is(err, diskstore.ErrInUse) && n.flags.state == "":
		return fmt.Errorf("a server for these rules is already running with --listen %s. Stop it, or give this one another --listen or --state (%w)",
			n.flags.listen, err)
	case err != nil:
		return fmt.Errorf("%w. %s", err, stateAdvice)
	default:
		if isNew {
			n.closers = append(n.closers, newStateDir{dir, &n.listeners})
		}
		n.store, n.closers = n.state, append(n.closers, n.state)
		n.log.Info("keeping state", "dir", dir)
	}
	return nil
}

// newStateDir is a default directory that this start made.
type newStateDir struct {
	path      string
	listeners *listen.Listeners
}

// Close removes the directory if the start failed. The next start would take it for saved state,
// and not warn that the real state is in another.
func (d newStateDir) Close() error {
	if d.listeners.Started() {
		return nil
	}
	return os.RemoveAll(d.path)
}

// checkUnkept stops a node that has no state directory, and rules whose state a restart would lose.
func (n *node) checkUnkept() error {
	if n.unkept == nil {
		return nil
	}
	if n.flags.store != "" {
		n.log.Info("no state directory, so a restart while Redis is down will begin with nothing", "error", n.unkept)
		return nil
	}
	for _, rule := range n.policy.Rules() {
		if rule.IsLongLived() {
			return fmt.Errorf("rule %q has usage or bans to keep across restarts, but %w. %s", rule.Name, n.unkept, stateAdvice)
		}
	}
	n.log.Warn("no state directory, so bans, overrides and usage will last only until this process stops", "error", n.unkept)
	return nil
}

// defaultStateDir differs for each rules file and listening address, so that the servers on one
// machine stay apart. It does not depend on what the rules say, so that an edit keeps it.
func (f *nodeFlags) defaultStateDir() (string, error) {
	home, err := stateHome(runtime.GOOS)
	if err != nil {
		return "", fmt.Errorf("there is no default state directory: %w", err)
	}
	label, rules := "limit", cmp.Or(f.config, f.envoy.source())
	if rules != "" {
		if rules, err = filepath.Abs(rules); err != nil {
			return "", err
		}
		label = strings.TrimSuffix(filepath.Base(rules), filepath.Ext(rules))
	}
	sum := sha256.Sum256([]byte(rules + "\x00" + canonicalListen(f.listen)))
	return filepath.Join(home, fmt.Sprintf("%.40s-%x", label, sum[:6])), nil
}

// canonicalListen gives one spelling to the addresses that take a port of 127.0.0.1. Only one of them can
// be in use at a time, so a server that is opened to other machines is still the same server.
func canonicalListen(addr string) string {
	host, port, _ := net.SplitHostPort(addr) // checked with the flags
	if slices.Contains([]string{"", "0.0.0.0", "::", "localhost"}, host) {
		return "127.0.0.1:" + port
	}
	return addr
}

// namesakes returns the default directories that were made for rules files of the same name.
func namesakes(dir string) (others []string) {
	label := func(name string) string { return name[:strings.LastIndexByte(name, '-')+1] }
	home, own := filepath.Split(dir)
	entries, _ := os.ReadDir(home) // it may not exist yet
	for _, e := range entries {
		if label(e.Name()) == label(own) {
			others = append(others, filepath.Join(home, e.Name()))
		}
	}
	return others
}

// stateHome returns where the platform has Tidegate keep its state.
func stateHome(goos string) (string, error) {
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 { // systemd may name several
		return dirs[0], nil
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "tidegate"), nil
	}
	if dir := os.Getenv("LocalAppData"); goos == "windows" && dir != "" {
		return filepath.Join(dir, "tidegate"), nil
	}
	home, err := os.UserHomeDir()
	if goos == "darwin" {
		return filepath.Join(home, "Library", "Application Support", "tidegate"), err
	}
	return filepath.Join(home, ".local", "state", "tidegate"), err
}
