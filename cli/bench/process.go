package bench

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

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
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if ready.Match(lines.Bytes()) {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return process{cmd}, nil
		}
		fmt.Fprintln(&log, lines.Text())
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
