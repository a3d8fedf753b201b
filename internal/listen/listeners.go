// Package listen is what tidegate serve and tidegate proxy listen with: listeners that
// start and drain together, and HTTP that slow clients cannot exhaust.
package listen

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"
)

// Service answers the connections of one listener.
type Service interface {
	// Serve returns when the service fails or is shut down.
	Serve(net.Listener) error
	// Shutdown stops accepting and waits for the work in hand. When ctx ends it
	// closes what is still open and returns an error.
	Shutdown(ctx context.Context) error
}

// Listeners are services that start and stop together.
type Listeners struct {
	Log *slog.Logger
	// DrainTimeout is how long the work in hand may take once Run's context has ended.
	DrainTimeout time.Duration

	all     []listener
	started bool
}

type listener struct {
	name, addr string
	service    Service
}

// Add has Run serve service on addr. The name is for the log.
func (ls *Listeners) Add(name, addr string, service Service) {
	ls.all = append(ls.all, listener{name, addr, service})
}

// Run serves until ctx ends or a service fails, and then drains them all.
// If any address cannot be had, nothing is served.
func (ls *Listeners) Run(ctx context.Context) error {
	sockets := make([]net.Listener, len(ls.all))
	for i, l := range ls.all {
		socket, err := net.Listen("tcp", l.addr)
		if err != nil {
			return fmt.Errorf("%s listener: %w", l.name, err)
		}
		defer socket.Close()
		sockets[i] = socket
	}
	ls.started = true
	failed := make(chan error, len(ls.all))
	for i, l := range ls.all {
		ls.Log.Info("listening", "listener", l.name, "addr", sockets[i].Addr().String())
		go func() { failed <- fmt.Errorf("%s listener: %w", l.name, l.service.Serve(sockets[i])) }()
	}
	ls.Log.Info("ready")

	defer ls.drain()
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

// Started reports whether Run got as far as serving. Ask once it has returned.
func (ls *Listeners) Started() bool { return ls.started }

func (ls *Listeners) drain() {
	ls.Log.Info("draining", "timeout", ls.DrainTimeout.String())
	ctx, cancel := context.WithTimeout(context.Background(), ls.DrainTimeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, l := range ls.all {
		draining.Go(func() {
			if err := l.service.Shutdown(ctx); err != nil {
				ls.Log.Warn("closed connections that were still in use", "listener", l.name)
			}
		})
	}
	draining.Wait()
	ls.Log.Info("stopped")
}
