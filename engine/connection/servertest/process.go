// Package servertest owns the starting and killing of real servers on loopback, and the file, mail and key servers
// that tests use. A test that needs one which is not installed is skipped.
package servertest

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ebb/eventlog/wait"
	"ebb/internal/testport"
)

// Secret is the password, or the secret key, on every server. No log, error or audit entry may hold it.
const Secret = "made-up-Secret-4711"

// Process is a server on loopback.
type Process struct {
	Port    int
	Dir     string
	Command []string
	Env     []string
	// Ready returns nil once the server takes clients.
	Ready func() error
	// Owner is nil for the test's own user.
	Owner *syscall.Credential
	// Crash, if set, is the signal by which the server ends all of its processes at once.
	Crash syscall.Signal

	pid   int
	ended chan struct{}
}

// ownProcess is a Process that one test has to itself.
type ownProcess struct {
	*Process
	t testing.TB
}

func newProcess(t testing.TB) ownProcess {
	p := &Process{Port: testport.Free(), Dir: t.TempDir()}
	t.Cleanup(p.Kill)
	return ownProcess{p, t}
}

// Start starts the server on its data, and returns once it takes clients.
func (p ownProcess) Start() {
	p.t.Helper()
	must(p.t, p.Launch())
}

// Program returns the path of a program, or skips the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name) // the pattern is sound
	for _, candidate := range append(postgres, name, "/usr/sbin/"+name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Skipf("%s is not installed", name)
	return ""
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Address is where the server listens.
func (p *Process) Address() string { return fmt.Sprint("127.0.0.1:", p.Port) }

// command returns a command that runs as the server does: in its folder, and as its user.
func (p *Process) command(line []string) *exec.Cmd {
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir = p.Dir
	cmd.Env = append([]string{"HOME=" + p.Dir, "PATH=" + os.Getenv("PATH")}, p.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.Owner}
	endWithParent(cmd.SysProcAttr, cmp.Or(p.Crash, syscall.SIGKILL))
	return cmd
}

// Run runs a command as the server would, and returns what it wrote.
func (p *Process) Run(line []string) ([]byte, error) {
	// The command ends with the thread that started it, which another goroutine could otherwise take and end.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return p.command(line).CombinedOutput()
}

// Launch starts the server on its data, and returns once it is Ready.
func (p *Process) Launch() error {
	log, err := os.Create(filepath.Join(p.Dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.command(p.Command)
	cmd.Stdout, cmd.Stderr = log, log
	started, ended := make(chan error), make(chan struct{})
	go func() {
		// The system takes the thread that started a process for its parent.
		runtime.LockOSThread()
		defer close(ended)
		started <- cmd.Start()
		_ = cmd.Wait() // a kill ends it
	}()
	if err := <-started; err != nil {
		return err
	}
	p.pid, p.ended = cmd.Process.Pid, ended
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err = p.Ready(); err == nil {
			return nil
		}
		if wait.Closed(ended) || time.Now().After(deadline) {
			p.Kill()
			said, _ := os.ReadFile(log.Name()) // only to explain the failure
			return fmt.Errorf("%s did not start: %w\n%s", p.Command[0], err, said)
		}
	}
}

// Kill ends the server and the processes that it has started, as a crash would.
func (p *Process) Kill() {
	switch {
	case p.ended == nil || wait.Closed(p.ended):
		return
	case p.Crash != 0:
		_ = syscall.Kill(p.pid, p.Crash) // it may have just ended
	default:
		killFamily(p.pid)
	}
	<-p.ended
}

// killFamily stops each process before it looks for its children, so that none is started meanwhile.
func killFamily(pid int) {
	_ = syscall.Kill(pid, syscall.SIGSTOP) // it may have ended
	for _, child := range children(pid) {
		killFamily(child)
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
}

func children(parent int) (pids []int) {
	listed, _ := exec.Command("pgrep", "-P", strconv.Itoa(parent)).Output() // it fails if there are none
	for field := range strings.FieldsSeq(string(listed)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// answers is the ready of a server that has a page for it.
func answers(url string) func() error {
	return func() error {
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answered %s", url, response.Status)
		}
		return nil
	}
}
