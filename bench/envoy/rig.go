package main

import (
	"os"
	"os/exec"
	"time"

	"github.com/tidegate/tidegate/bench/internal/lab"
)

// rig starts the servers of one run.
type rig struct{ lab.Lab }

// run starts a program with no variables but env. The function that it returns ends the process,
// and says how much CPU it used.
func (r *rig) run(env []string, program string, args ...string) (stop func() time.Duration) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append([]string{}, env...), os.Stderr
	return r.Start(cmd)
}
