package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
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
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644), os.Chtimes(path, then, then))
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

// process is an engine or a floor.
type process struct{ cmd *exec.Cmd }

func (p project) start() (process, error) { return p.launch("-C", p.dir, "start") }

var ready = regexp.MustCompile(`\bready\b`)

// launch returns once the process has logged that it is ready.
func (b *bench) launch(args ...string) (process, error) {
	cmd := exec.CommandContext(b.ctx, b.Binary, args...)
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return process{}, err
	}
	var log strings.Builder
	for lines := bufio.NewScanner(stderr); lines.Scan(); fmt.Fprintln(&log, lines.Text()) {
		if ready.Match(lines.Bytes()) {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return process{cmd}, nil
		}
	}
	return process{}, errors.Join(cmd.Wait(), errors.New(log.String()))
}

func (p process) stop() {
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Process.Signal(syscall.SIGTERM)
		_ = p.cmd.Wait()
	}
}

var anonymous = regexp.MustCompile(`RssAnon:\s+(\d+) kB`)

// memory returns the process's anonymous memory in MB, or 0 on a system that does not say.
func (p process) memory() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	match := anonymous.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB * 1024 / 1e6
}

func listen() (listener net.Listener, port int, err error) {
	if listener, err = net.Listen("tcp", loopback(0)); err != nil {
		return nil, 0, err
	}
	return listener, listener.Addr().(*net.TCPAddr).Port, nil
}

func freePort() (int, error) {
	listener, port, err := listen()
	if err != nil {
		return 0, err
	}
	return port, listener.Close()
}
