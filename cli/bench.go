package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"ebb/cli/bench"
	"ebb/engine/fault"
)

func (a *app) bench() *cobra.Command {
	options := bench.Options{Progress: func(label string) { fmt.Fprintln(a.stderr, "measuring", label) }}
	floor := 0
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure this machine, in temporary projects",
		Long: `Time this binary through real sockets, with encryption, the starter transform and one index,
beside a floor that only appends and flushes. It needs about 4 KB of disk for each stored message.`,
		Example: "ebb bench\nebb bench --messages 1000000 --dir /var/lib/ebb",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if floor != 0 {
				return bench.Floor(cmd.Context(), floor, options.Dir, a.stderr)
			}
			if options.Messages < 1 || options.Duration < 100*time.Millisecond {
				return fault.BadRequest("--messages must be at least 1, and --for at least 100ms")
			}
			if options.Binary, err = os.Executable(); err != nil {
				return err
			}
			result, err := bench.Run(cmd.Context(), options)
			if err != nil {
				return err
			}
			return answer(a, result, func(w io.Writer) { writeBench(w, result) })
		},
	}
	cmd.Flags().IntVar(&options.Messages, "messages", 100_000, "store `N` messages for the rows that need a full store")
	cmd.Flags().DurationVar(&options.Duration, "for", 3*time.Second, "the length of each timed load")
	cmd.Flags().StringVar(&options.Dir, "dir", "",
		"put the projects in `DIR`, on the disk to measure (default: the system's temporary folder)")
	cmd.Flags().IntVar(&floor, "floor", 0, "serve the floor on this port")
	_ = cmd.Flags().MarkHidden("floor")
	return cmd
}

func writeBench(w io.Writer, result bench.Result) {
	figure := func(n float64) string {
		if n >= 100 {
			return fmt.Sprintf("%.0f", n)
		}
		return fmt.Sprintf("%.3g", n)
	}
	t := newTable(w, "WORK", "MEASURED", "TARGET", "MET", "NOTES")
	for _, r := range result.Rows {
		unit := when(r.Unit != "/s", " ") + r.Unit
		bound := either(r.AtMost, "at most ", "at least ")
		t.row(r.Work, figure(r.Value)+unit, bound+figure(r.Target), either(r.Met, "yes", "no"), r.Note)
	}
	t.end()
	fmt.Fprintf(w, "The full store held %s.\n", count(result.Messages, "message"))
}
