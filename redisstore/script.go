package redisstore

import (
	"embed"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/limit/algo"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var (
	limitScript = newScript(limitSource())
	// fullScript is for a server that is out of memory. It serves the keys that exist, and adds none.
	fullScript    = compile("#!lua flags=allow-oom\n" + strings.Replace(limitSource(), "local full = false", "local full = true", 1))
	slotsScript   = compile("#!lua flags=allow-oom\n" + lua("slots"))
	recordsScript = compile("#!lua flags=allow-oom\n" + lua("records"))
)

func lua(name string) string {
	source, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err) // the files are compiled in
	}
	return string(source)
}

func limitSource() string {
	var source strings.Builder
	source.WriteString(lua("start") + lua("prelude") + "function define(algorithm, a)\n" + lua("state"))
	source.WriteString("if algorithm == LEAKY_BUCKET then algorithm = 0 end\n")
	for algorithm, row := range algo.Table {
		if row.Lua != "" {
			fmt.Fprintf(&source, "if algorithm == %d then\n%send\n", algorithm, lua(row.Lua))
		}
	}
	source.WriteString("end\n")
	return source.String() + "if plain == 1 then\n" + lua("take") + "else\n" + lua("apply") + "end\n" + lua("finish")
}

// script holds its two spellings ready to be a command's argument.
type script struct{ source, digest any }

func newScript(source string) *script {
	// With this line, a replica or a full server turns the script away before it starts, not halfway.
	return compile("#!lua\n" + source)
}

func compile(source string) *script { return &script{source, redis.NewScript(source).Hash()} }

// request is one run of a script.
type request struct {
	script *script
	args   []any // the whole EVALSHA command
	reply  any
	err    error

	once       bool // it must not run twice
	inquires   bool // it only fetches the reply of an earlier run
	mayHaveRun bool // in a try that ended with an error
}

// request starts a command with room for its keys and arguments, which the caller appends.
func (s *script) request(keys, args int) request {
	return request{script: s, args: append(make([]any, 0, 3+keys+args), "evalsha", s.digest, keys)}
}

// sendSource makes the request one for a server that does not know the script.
func (r *request) sendSource() { r.args = append([]any{"eval", r.script.source}, r.args[2:]...) }

func (r *request) replaceScript(s *script) {
	r.script, r.args = s, append([]any{"evalsha", s.digest}, r.args[2:]...)
}

// once is a command that go-redis never resends, whatever its client's
// settings. After a lost reply the script may have run.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }
