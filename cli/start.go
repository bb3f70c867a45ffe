package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"ebb/engine"
)

func (a *app) start() *cobra.Command {
	var options engine.RunOptions
	var format string
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Run the engine",
		Long: `Receives, delivers and sweeps, and logs "ready" once every listener is bound. SIGTERM or SIGINT
finishes the work in flight and exits 0; a second signal stops at once, and loses nothing that was
acknowledged. Under systemd, use Type=notify.`,
		Example: "ebb start\nebb start --once\nebb -C /srv/ebb start --log-format json",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if format != "text" && format != "json" {
				return usage(fmt.Sprintf("there is no log format %q", format), "use text or json")
			}
			a.jsonLog, a.level = format == "json", slog.LevelInfo
			// Losing the log's reader, as in "ebb start 2>&1 | head", must not end the engine.
			signal.Ignore(syscall.SIGPIPE)
			// The log and the projections each keep a thread in fsync, and Go is slow to give a blocked thread's
			// processor to another. Two more processors make up for them.
			if os.Getenv("GOMAXPROCS") == "" {
				runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
			}
			// Under a container's or a unit's memory limit, collect garbage before the kernel kills the process.
			_, _ = memlimit.Set(memlimit.WithRatio(0.7))
			ctx := cmd.Context()
			options.Ready = func() {
				a.stderr.end()
				a.notify(daemon.SdNotifyReady)
			}
			notified := make(chan struct{})
			cancelNotice := context.AfterFunc(ctx, func() {
				a.notify(daemon.SdNotifyStopping)
				close(notified)
			})
			err := a.alone(ctx, func() error { return engine.Start(ctx, a.dir, a.engineOptions(), options) })
			if cancelNotice() { // no signal has come
				return err
			}
			<-notified
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&options.Once, "once", false, "take the files that are waiting, deliver, and exit without a sweep")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "send nothing, sweep nothing, and leave source files in place")
	cmd.Flags().StringVar(&format, "log-format", "text", "the `FORMAT` of log lines: text or json")
	completeFrom(cmd, "log-format", "text", "json")
	return cmd
}

// notify tells systemd, if that is what started the engine.
func (a *app) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		a.logger().Warn("cannot notify systemd", "error", err)
	}
}
