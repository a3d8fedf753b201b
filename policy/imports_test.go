package policy_test

import (
	"os/exec"
	"regexp"
	"testing"
)

func TestImportsNoRedisGRPCOrPrometheus(t *testing.T) {
	imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	must(t, err)
	equal(t, "unwanted import", string(regexp.MustCompile(`.*(redis|grpc|prometheus).*`).Find(imports)), "")
}
