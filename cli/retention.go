package cli

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/sweep"
)

func (a *app) retention() *cobra.Command {
	var request sweep.RetentionRequest
	cmd := &cobra.Command{
		Use:   "retention",
		Short: "Run a sweep now, or say what one would do",
		Long: `Archives and removes what is due, as the engine does every retentionInterval. Exits 1 if anything was
skipped or failed; the next sweep tries that again. A dry run changes nothing and is not audited.

A setting that has vanished from the files still applies if data would go sooner without it. --accept
adopts such changes, and any other that waits for consent, and then sweeps.`,
		Example: "ebb retention --dry-run\nebb retention --dry-run --at 2030-01-01\n" +
			"ebb retention\nebb retention --accept --dry-run",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.level = slog.LevelInfo // for the sweep's line
			report, err := call(cmd.Context(), a, (*admin.Client).Retention, request)
			if err != nil {
				return err
			}
			// A failed write is kept by the writer, and answer returns it.
			err = answer(a, report, func(w io.Writer) { _ = report.WriteText(w) })
			if err != nil || report.Errors() == 0 {
				return err
			}
			code := either(report.Skipped() > 0, "retention-skipped", "retention-failed")
			message := fmt.Sprintf("the sweep left work undone: %d skipped, %d failed, %d unaudited",
				report.Skipped(), report.Failed, report.Unaudited)
			return refusal(code, message, "mend the cause in the report or the engine's log; the next sweep tries again")
		},
	}
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "count what is due, and change nothing")
	cmd.Flags().BoolVar(&request.Accept, "accept", false, "first adopt the changes of rules that wait for consent")
	cmd.Flags().Var(once{&request.Channel}, "channel", "accept only the changes of this channel, table or folder, by `NAME`")
	cmd.Flags().Var(&request.At, "at",
		"pretend in a dry run that it is this `TIME`: a date, a date and time, or a period from now")
	return cmd
}
