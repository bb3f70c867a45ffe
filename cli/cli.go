// Package cli owns the ebb command: its flags, what it prints and how it exits.
// It reaches a store only as a client of engine/admin, over the running
// engine's socket or in this process, so a command does the same either way.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
)

// An app is one run of the command.
type app struct {
	dir  string // -C
	json bool   // --json

	stdin  *os.File
	stdout *bufio.Writer
	stderr *progress // shares the terminal between logs and a bar

	level   slog.Level
	jsonLog bool // --log-format json

	accepted bool  // the command line was accepted, so an error is no longer one of usage
	answered bool  // stdout has its result, so a JSON error must not follow
	closeErr error // from closing the store, reported after the result so that a receipt is not lost to it
}

// Main runs the command line and returns the exit code.
func Main(args []string) int {
	postponeFirstCollection()
	ctx, stop := interruptible()
	defer stop()
	a := &app{stdin: os.Stdin, stdout: bufio.NewWriter(os.Stdout), stderr: newProgress(os.Stderr), level: slog.LevelWarn}
	root := a.root()
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		// On its own, cobra answers an unknown topic with exit 0.
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}

	cmd, err := root.ExecuteContextC(ctx)
	a.stderr.end()
	if err != nil && !a.accepted {
		a.json = a.json || slices.Contains(args, "--json") // parsing may have stopped short of it
		err = mistyped(err)
	}
	if err = cmp.Or(err, a.stdout.Flush(), a.closeErr); err != nil {
		return a.report(err, cmd)
	}
	return 0
}

// postponeFirstCollection lets a short command end without collecting garbage. The libraries' initialization alone
// takes the heap nearly to the 4 MB at which Go first collects, and this doubles that size for a moment.
func postponeFirstCollection() {
	if os.Getenv("GOGC") == "" {
		usual := debug.SetGCPercent(200)
		time.AfterFunc(100*time.Millisecond, func() { debug.SetGCPercent(usual) })
	}
}

// interruptible gives a context that the first SIGINT or SIGTERM ends. The
// second ends the process, which the store survives as it does any crash.
func interruptible() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "error: stopped at once by a second signal")
		os.Exit(1)
	}()
	return ctx, cancel
}

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:           "ebb",
		Short:         "Receive, transform and deliver messages, and forget them on schedule",
		Example:       "ebb demo\nebb init my-project",
		Version:       buildVersion().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("ebb {{.Version}}\n")
	root.PersistentFlags().StringVarP(&a.dir, "directory", "C", ".", "the project is in `DIR`")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result, and any log, as JSON")
	_ = root.MarkPersistentFlagDirname("directory")

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Set up", a.demo(), a.init(), a.importCommand(), a.keygen(), a.validate(), a.test())
	section("Run", a.start(), a.status(), a.stats(), a.send(), a.channel())
	section("Messages", a.messages(), a.replay(), a.clear(), a.verify())
	section("Forget", a.retention(), a.hold(), a.purge(), a.receipt(), a.export(), a.tenant(),
		a.archive(), a.policy(), a.audit())
	section("Maintain", a.check(), a.rebuild(), a.migrate(), a.rekey(), a.backup(), a.restore(), a.salvage(), a.bench())
	section("Other", a.version(), a.completion())
	root.SetHelpCommandGroupID("Other")
	a.prepare(root)
	return root
}

// prepare gives every command in the tree the behaviour that they share.
func (a *app) prepare(cmd *cobra.Command) {
	cmd.Example = "  " + strings.ReplaceAll(cmd.Example, "\n", "\n  ")
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			a.accepted = true
			if err := refuseEmptyFlags(cmd); err != nil {
				return err
			}
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		a.prepare(sub)
	}
}

func (a *app) logger() *slog.Logger { return newLogger(a.stderr, a.level, a.json || a.jsonLog) }

// inProject resolves a path against -C.
func (a *app) inProject(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(a.dir, path)
}

// answer prints a command's result: as JSON under --json, and otherwise by text.
func answer[T any](a *app, result T, text func(w io.Writer)) error {
	a.stderr.end()
	a.answered = true
	if a.json {
		encoder := json.NewEncoder(plainJSON{a.stdout})
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(admin.Tidy(result)); err != nil {
			return err
		}
	} else {
		text(a.stdout)
	}
	return a.stdout.Flush()
}
