package enginetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ebb/eventlog/wait"
)

// hangTimeout bounds each wait for the binary, so that a hang fails the test that caused it.
const hangTimeout = 90 * time.Second

// Binary is the real program, and the way to run it.
type Binary struct {
	Path string
	// Env is added to the environment.
	Env []string
	// Under is a command that runs the program, such as strace.
	Under []string
}

var builds sync.Map // tags to func() (string, error)

// Build builds the program, once for each set of tags in a test run.
func Build(t testing.TB, tags ...string) Binary {
	t.Helper()
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("go is not on PATH")
	}
	list := strings.Join(tags, ",")
	once, _ := builds.LoadOrStore(list, sync.OnceValues(func() (string, error) { return build(list) }))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return Binary{Path: path}
}

// build asks `go run` where it keeps the program. That is in the build cache,
// so packages share one link and nothing is left to remove.
func build(tags string) (string, error) {
	// The run that links may name a temporary copy.
	for range 4 {
		var problems bytes.Buffer
		cmd := exec.Command("go", "run", "-tags="+tags, "-exec=echo", "ebb")
		cmd.Stderr = &problems
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("building ebb: %w\n%s", err, &problems)
		}
		path := strings.TrimSpace(string(out))
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", errors.New("go run did not keep ebb in the build cache")
}

// With returns the binary with more NAME=VALUE pairs in its environment.
func (b Binary) With(env ...string) Binary {
	b.Env = slices.Concat(b.Env, env)
	return b
}

// Command returns a command in a project's folder, not yet started.
func (b Binary) Command(ctx context.Context, dir string, args ...string) *exec.Cmd {
	line := slices.Concat(b.Under, []string{b.Path}, args)
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), b.Env...)
	return cmd
}

// Result is how a command ended. Exit is -1 if a signal ended it.
type Result struct {
	Stdout, Stderr string
	Exit           int
}

// Run runs a command to its end.
func (b Binary) Run(t testing.TB, dir string, args ...string) Result {
	t.Helper()
	p := b.Launch(t, dir, args...)
	exit := p.Wait()
	return Result{p.Stdout.String(), p.Log.String(), exit}
}

// Must runs a command that has to succeed, and returns what it printed.
func (b Binary) Must(t testing.TB, dir string, args ...string) string {
	t.Helper()
	r := b.Run(t, dir, args...)
	if r.Exit != 0 {
		t.Fatalf("ebb %s: exit %d\n%s%s", strings.Join(args, " "), r.Exit, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// Process is a command that was started. The end of the test kills it.
type Process struct {
	// Log is what it wrote to stderr.
	Log, Stdout Buffer
	// Done is closed once it has ended.
	Done chan struct{}
	PID  int

	t   testing.TB
	cmd *exec.Cmd
}

// Launch starts a command and waits for nothing.
func (b Binary) Launch(t testing.TB, dir string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, Done: make(chan struct{}), cmd: b.Command(context.Background(), dir, args...)}
	p.cmd.Stdout, p.cmd.Stderr = &p.Stdout, &p.Log
	// In a group of its own, so that a signal also reaches a program that runs under another.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.PID = p.cmd.Process.Pid
	go func() {
		defer close(p.Done)
		_ = p.cmd.Wait() // Wait reads the exit code
	}()
	t.Cleanup(p.Kill)
	return p
}

// Start runs `ebb start`, and returns once it is ready.
func (b Binary) Start(t testing.TB, dir string, args ...string) *Process {
	t.Helper()
	p := b.Launch(t, dir, append([]string{"start"}, args...)...)
	if !p.AwaitReady() {
		t.Fatalf("ebb start: exit %d\n%s", p.Wait(), &p.Log)
	}
	return p
}

var readyLine = regexp.MustCompile(`[\s="]ready\b`)

// AwaitReady waits for the line `ready`, and reports false if the process ended without it.
func (p *Process) AwaitReady() bool {
	p.t.Helper()
	for start := time.Now(); time.Since(start) < hangTimeout; time.Sleep(3 * time.Millisecond) {
		ended := p.Ended()
		if ready := readyLine.MatchString(p.Log.String()); ready || ended {
			return ready
		}
	}
	p.hung()
	return false
}

// Ended reports whether the process has ended.
func (p *Process) Ended() bool { return wait.Closed(p.Done) }

// Signal signals the process, unless it has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if !p.Ended() {
		_ = syscall.Kill(-p.PID, signal) // it may end meanwhile
	}
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.Done
}

// Stop sends SIGTERM, and fails the test unless the exit code is 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if exit := p.Wait(); exit != 0 {
		p.t.Fatalf("exit %d after SIGTERM\n%s", exit, &p.Log)
	}
}

// Wait returns the exit code, or -1 if a signal ended the process.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.Done:
	case <-time.After(hangTimeout):
		p.hung()
	}
	return p.cmd.ProcessState.ExitCode()
}

// hung fails the test with the stacks that SIGQUIT makes the program print.
func (p *Process) hung() {
	p.t.Helper()
	p.Signal(syscall.SIGQUIT)
	select {
	case <-p.Done:
	case <-time.After(5 * time.Second):
	}
	p.t.Fatalf("%v hangs\n%s", p.cmd.Args, &p.Log)
}
