package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// project is a starter project in the run's folder.
type project struct {
	*bench
	dir string
}

const (
	starter     = "adt-to-lab"
	settings    = "encryption: { keys: [{ id: dev, file: .ebb/dev.key }], current: dev }\nlimits: { minRetention: 1s, minInterval: 1s }\n"
	withArchive = "defaults: { retention: { archive: { dir: ./archive } } }\n"
	// Every channel has the starter's transform, and one index.
	reading = "transform: ../" + starter + "/transform.ts\nfields: { mrn: PID.3.1 }\nindex: [mrn]\n"
)

func (b *bench) newProject(name, channel string) (project, error) {
	p := project{b, filepath.Join(b.Dir, name)}
	if out, err := exec.CommandContext(b.ctx, b.Binary, "init", p.dir).CombinedOutput(); err != nil {
		return p, fmt.Errorf("ebb init: %w: %s", err, out)
	}
	return p, errors.Join(p.write("ebb.yaml", settings), p.setChannel(starter, channel))
}

// write dates a file back, since the engine lets a fresh edit settle before it deletes anything.
func (p project) write(name, text string) error {
	path, then := filepath.Join(p.dir, name), time.Now().Add(-time.Minute)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644),
		os.Chtimes(path, then, then))
}

func (p project) setChannel(name, text string) error {
	return p.write(filepath.Join("channels", name, "channel.yaml"), reading+text+"\n")
}

func mllpSource(port int) string { return fmt.Sprintf("source: { mllp: { port: %d } }\n", port) }

func mllpDestination(port, window int) string {
	return fmt.Sprintf("destinations: [{ mllp: { host: 127.0.0.1, port: %d, window: %d } }]\n", port, window)
}

// timed runs a command as a process of its own, and returns its JSON and how long it took.
func (p project) timed(args ...string) (stdout []byte, took time.Duration, err error) {
	cmd := exec.CommandContext(p.ctx, p.Binary, append([]string{"-C", p.dir, "--json"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	start := time.Now()
	if stdout, err = cmd.Output(); err != nil {
		err = fmt.Errorf("ebb %s: %w: %s", strings.Join(args, " "), err, stderr.Bytes())
	}
	return stdout, time.Since(start), err
}

// expect runs a command, and fails unless a number in its answer is as it must be for the time to count.
func (p project) expect(key string, want int, args ...string) (time.Duration, error) {
	stdout, took, err := p.timed(args...)
	var answer map[string]json.RawMessage
	if err == nil {
		err = json.Unmarshal(stdout, &answer)
	}
	if got := string(answer[key]); err == nil && got != strconv.Itoa(want) {
		err = fmt.Errorf("ebb %s gave %s %s, not %d", strings.Join(args, " "), key, got, want)
	}
	return took, err
}
