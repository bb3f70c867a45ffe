package engine_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	et "ebb/engine/enginetest"
)

func TestTheTutorialRuns(t *testing.T) {
	ebb, dir := et.Build(t), t.TempDir()
	t.Parallel()
	page, script := string(et.Must(os.ReadFile("../docs/first-channel.md"))), ""
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(page, -1) {
		script += block[1]
	}
	opsSame(t, os.Symlink(ebb.Path, filepath.Join(dir, "ebb")), nil)
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	shell.Dir, shell.Env = dir, append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"))
	out, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	opsHas(t, string(out), "1-1.hl7", "1 would differ", "purged adt-to-lab=1", "No messages.", "retention.delete")

	last := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(page)[1]
	opsSame(t, os.WriteFile(filepath.Join(dir, "hub/channels/adt-to-lab/channel.yaml"), []byte(last), 0o600), nil)
	opsHas(t, ebb.Must(t, filepath.Join(dir, "hub"), "validate"), "mllp")
}
