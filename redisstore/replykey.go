package redisstore

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// replyKeyLife is how long Redis keeps a reply, as finish.lua has it.
const replyKeyLife = time.Hour

// replyKey is a key in which the limit script leaves a copy of its reply, under the number of the
// run. So a script that is sent twice runs once, and a node that missed a reply can fetch it.
type replyKey struct {
	name      any // ready to be a command's argument
	partition int
	inherited bool // from the node's last run, whose numbers it holds, so it is not lent again
}

// replyKeys lends each run a reply key, until the node knows how the run ended.
type replyKeys struct {
	keyspace keyspace
	node     string
	runs     atomic.Int64

	mu   sync.Mutex
	free [partitions][]*replyKey
	made int
}

func (r *replyKeys) take(partition int) *replyKey {
	r.mu.Lock()
	defer r.mu.Unlock()
	if free := r.free[partition]; len(free) > 0 {
		r.free[partition] = free[:len(free)-1]
		return free[len(free)-1]
	}
	r.made++
	return &replyKey{r.keyspace.tagged(partition, "reply:"+r.node+":"+strconv.Itoa(r.made)), partition, false}
}

// release does nothing with nil.
func (r *replyKeys) release(key *replyKey) {
	if key != nil && !key.inherited {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.free[key.partition] = append(r.free[key.partition], key)
	}
}

// removeReplyKeys is for a store that closes. Those that it misses expire.
func (s *Store) removeReplyKeys() {
	byPipeline := map[*pipeline][]*request{}
	s.replyKeys.mu.Lock()
	for partition, free := range s.replyKeys.free {
		pipe := s.routes[partition].Load()
		for _, key := range free {
			byPipeline[pipe] = append(byPipeline[pipe], &request{args: []any{"del", key.name}})
		}
	}
	s.replyKeys.free = [partitions][]*replyKey{}
	s.replyKeys.mu.Unlock()
	for pipe, removals := range byPipeline {
		if pipe.fault() == nil {
			_ = s.sendAside(pipe, s.timeout, removals...)
		}
	}
}

// inDoubt reports whether the script call may have run, though it has no reply.
func (sc *scriptCall) inDoubt() bool { return sc.err != nil && sc.mayHaveRun }

// inquiry returns a copy of a script call in doubt that only fetches its reply. If there is none, the
// answer is that it is too late, and the original will never run.
func (sc *scriptCall) inquiry(s *Store) *scriptCall {
	q := &scriptCall{plain: sc.plain, replySize: sc.replySize, request: s.limitScript.request(1, 2)}
	q.inquires, q.args = true, append(q.args, sc.replyKey.name, "", sc.appendHeader(nil, inquiring))
	return q
}
