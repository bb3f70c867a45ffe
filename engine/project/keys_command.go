package project

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"time"

	"filippo.io/age"

	"ebb/engine/config"
	"ebb/eventlog/wait"
)

const (
	keyCommandTimeout = 30 * time.Second
	longestKeyOutput  = 64 << 10
)

// keyCommands has a *keyCommand for each project, id and command line. Settings are read again at each sweep and
// each edit, and a key manager may log, bill or limit every request, or be away by then.
var keyCommands sync.Map

// keyCommand is what a command last gave.
type keyCommand struct {
	mu       sync.Mutex
	identity *age.X25519Identity
	err      error
	failures int
	retryAt  time.Time
}

// commandKey runs a key's command until it has once printed the key, and ever more rarely while it fails.
func commandKey(p *config.Project, key config.Key) (*age.X25519Identity, error) {
	known, _ := keyCommands.LoadOrStore(fmt.Sprintf("%q %q %q", p.Dir, key.ID, key.Command), new(keyCommand))
	c := known.(*keyCommand)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.identity == nil && !time.Now().Before(c.retryAt) {
		c.identity, c.err = runKeyCommand(p.Dir, key)
		c.failures++
		c.retryAt = time.Now().Add(wait.Backoff(c.failures, 2*time.Second, time.Minute))
	}
	return c.identity, c.err
}

// runKeyCommand repeats neither the arguments nor anything that was printed: each can hold a secret.
func runKeyCommand(dir string, key config.Key) (*age.X25519Identity, error) {
	const hint = "run the command by hand, as this user and in the project's folder, to see what it says"
	ctx, cancel := context.WithTimeout(context.Background(), keyCommandTimeout)
	defer cancel()
	var printed keyOutput
	cmd := exec.CommandContext(ctx, key.Command[0], key.Command[1:]...)
	cmd.Dir, cmd.Stdout = dir, &printed
	cmd.WaitDelay = time.Second // an agent that it leaves running may keep its output open
	err := cmd.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case cmd.Process == nil:
		return nil, keyFault(key, "write `command: [PROGRAM, ARGUMENT, …]`, with the program on PATH or by its path; no shell is used",
			"has a command that cannot be started: %v", errors.Unwrap(err))
	case err != nil && ctx.Err() != nil:
		return nil, keyFault(key, hint, "was not printed: %s did not end within %s", key.Command[0], keyCommandTimeout)
	case exited:
		return nil, keyFault(key, hint, "was not printed: %s ended with %s", key.Command[0], exit.ProcessState)
	}
	identity := parseKey(printed)
	if identity == nil {
		return nil, keyFault(key, hint, "is not what %s printed, which must be one line that starts AGE-SECRET-KEY-1",
			key.Command[0])
	}
	return identity, nil
}

// keyOutput keeps the start of what is written to it.
type keyOutput []byte

func (o *keyOutput) Write(p []byte) (int, error) {
	*o = append(*o, p[:min(len(p), longestKeyOutput-len(*o))]...)
	return len(p), nil
}
