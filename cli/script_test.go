package cli

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"
)

// patience is how long a script waits for something that should happen, on a busy machine.
const patience = time.Minute

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"ebb": func() { os.Exit(Main(os.Args[1:])) }})
}

func TestScripts(t *testing.T) {
	inputs, err := filepath.Abs("testdata/inputs")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("INPUTS", inputs)
			env.Values[background{}] = &background{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "json": jsonIs, "capture": capture, "eventually": eventually, "await": await,
			"spawn": spawn, "terminate": terminate, "freeport": freeport, "perm": perm, "pause": pause,
			"replace": replace, "notifications": notifications,
		},
	})
}

// exits CODE COMMAND... runs a command that must end with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err, code := ts.Exec(args[1], args[2:]...), 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func stdoutAt(ts *testscript.TestScript, path string) string {
	out := ts.ReadFile("stdout")
	if !gjson.Valid(out) {
		ts.Fatalf("stdout is not one JSON value")
	}
	return gjson.Get(out, path).String()
}

// json PATH VALUE checks the last command's JSON.
func jsonIs(ts *testscript.TestScript, neg bool, args []string) {
	if got := stdoutAt(ts, args[0]); (got == args[1]) == neg {
		ts.Fatalf("%s is %q", args[0], got)
	}
}

// capture NAME PATH sets a variable from the last command's JSON.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], stdoutAt(ts, args[1]))
}

func waitUntil(ts *testscript.TestScript, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("it did not happen in %v", patience)
		}
	}
}

// eventually PATH VALUE COMMAND... repeats a command until its JSON has that value.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	waitUntil(ts, func() bool {
		ts.Check(ts.Exec(args[2], args[3:]...))
		return stdoutAt(ts, args[0]) == args[1]
	})
}

// background is the one process that a script has running beside it.
type background struct {
	process *os.Process
	ended   chan struct{}
	err     error
	notices net.PacketConn
}

// spawn ARGS... starts ebb, with its output in ebb.out and its log in ebb.log.
func spawn(ts *testscript.TestScript, _ bool, args []string) {
	cmd := exec.Command("ebb", args...)
	cmd.Dir = ts.MkAbs(".")
	for _, name := range []string{"PATH", "PORT", "NOTIFY_SOCKET", "GOCOVERDIR"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	create := func(name string) *os.File {
		f, err := os.Create(ts.MkAbs(name))
		ts.Check(err)
		ts.Defer(func() { f.Close() })
		return f
	}
	cmd.Stdout, cmd.Stderr = create("ebb.out"), create("ebb.log")
	ts.Check(cmd.Start())
	b, ended := ts.Value(background{}).(*background), make(chan struct{})
	b.process, b.ended = cmd.Process, ended
	go func() { b.err = cmd.Wait(); close(ended) }()
	ts.Defer(func() { _ = cmd.Process.Kill(); <-ended })
}

// await FILE PATTERN waits for the spawned process to write a line.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern, b := regexp.MustCompile("(?m)"+args[1]), ts.Value(background{}).(*background)
	waitUntil(ts, func() bool {
		select {
		case <-b.ended:
			ts.Fatalf("ebb ended (%v):\n%s", b.err, ts.ReadFile("ebb.log"))
		default:
		}
		return pattern.MatchString(ts.ReadFile(args[0]))
	})
}

// terminate sends SIGTERM to the spawned process, which must exit 0.
func terminate(ts *testscript.TestScript, _ bool, _ []string) {
	b := ts.Value(background{}).(*background)
	ts.Check(b.process.Signal(syscall.SIGTERM))
	select {
	case <-b.ended:
	case <-time.After(patience):
		ts.Fatalf("ebb did not stop:\n%s", ts.ReadFile("ebb.log"))
	}
	if b.err != nil {
		ts.Fatalf("%v:\n%s", b.err, ts.ReadFile("ebb.log"))
	}
}

// freeport sets PORT to a loopback port that nothing listens on.
func freeport(ts *testscript.TestScript, _ bool, _ []string) {
	ports, err := freePorts(1)
	ts.Check(err)
	ts.Setenv("PORT", number(ports[0]))
}

// perm MODE FILE checks a file's permissions.
func perm(ts *testscript.TestScript, _ bool, args []string) {
	info, err := os.Stat(ts.MkAbs(args[1]))
	ts.Check(err)
	if got := fmt.Sprintf("%o", info.Mode().Perm()); got != args[0] {
		ts.Fatalf("%s has mode %s", args[1], got)
	}
}

// pause lets a clock of one second run out.
func pause(*testscript.TestScript, bool, []string) { time.Sleep(1100 * time.Millisecond) }

// replace FILE OLD NEW edits a file.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s has no %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Replace(text, args[1], args[2], 1)), 0o600))
}

// notifications [STATE] with no argument sets NOTIFY_SOCKET to a socket of the
// script's own, and with one checks the next state that was sent to it.
func notifications(ts *testscript.TestScript, _ bool, args []string) {
	b := ts.Value(background{}).(*background)
	if len(args) == 0 {
		dir, err := os.MkdirTemp("", "notify") // $WORK can be too long for a socket's name
		ts.Check(err)
		b.notices, err = net.ListenPacket("unixgram", filepath.Join(dir, "s"))
		ts.Check(err)
		ts.Defer(func() { b.notices.Close(); os.RemoveAll(dir) })
		ts.Setenv("NOTIFY_SOCKET", filepath.Join(dir, "s"))
		return
	}
	state := make([]byte, 256)
	ts.Check(b.notices.SetReadDeadline(time.Now().Add(patience)))
	n, _, err := b.notices.ReadFrom(state)
	ts.Check(err)
	if string(state[:n]) != args[0] {
		ts.Fatalf("the state is %q", state[:n])
	}
}
