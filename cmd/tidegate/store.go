package main

import (
	"fmt"

	"github.com/redis/go-redis/v9/logging"

	"github.com/tidegate/tidegate/redisstore"
)

// openStore connects to --store, if it is given. Only a fault that waiting will not cure is an
// error: while Redis is merely down, the node starts degraded.
func (n *node) openStore(opts ...redisstore.Option) error {
	if n.flags.store == "" {
		return nil
	}
	logging.Disable() // go-redis would print every failed dial; the store logs each change of state
	store, err := redisstore.Open(n.flags.store, append(opts, redisstore.WithLogger(n.log))...)
	if err != nil {
		return fmt.Errorf("--store: %w", err)
	}
	if store.Stats().Err != nil {
		n.log.Warn("starting degraded, until Redis answers")
	}
	n.store, n.closers = store, append(n.closers, store)
	return nil
}
