package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine"
	"ebb/engine/admin"
	"ebb/engine/fault"
	"ebb/engine/maintain"
)

func (a *app) check() *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Verify the log, the keys, the projections and the archives",
		Long:    "Changes nothing. Exits 1 if it finds a fault.",
		Example: "ebb check",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			var r maintain.CheckResult
			running := func(c *admin.Client) (err error) {
				r, err = c.Check(ctx)
				return err
			}
			stopped := func() (err error) {
				r, err = engine.Check(ctx, a.dir, a.engineOptions())
				return err
			}
			if err := a.reach(ctx, running, stopped); err != nil {
				return err
			}
			err := answer(a, r, func(w io.Writer) {
				fmt.Fprintf(w, "Checked %s, %s, %s and %s.%s\n", count(r.Commits, "commit"), count(r.Messages, "message"),
					count(r.Entries, "audit entry"), count(r.Archives, "archive"), when(r.OK, " No faults."))
				writeProblems(w, r.Problems)
			})
			return cmp.Or(err, problemsError(r.Problems))
		},
	}
}

func writeProblems(w io.Writer, problems []fault.Problem) {
	for _, p := range problems {
		fmt.Fprintf(w, "FAULT in %s (%s): %s\n", plain(cmp.Or(p.File, p.Part)), p.Code, plain(p.Message))
		writeBlock(w, "  hint: ", p.Hint)
	}
}

func problemsError(problems []fault.Problem) error {
	if len(problems) == 0 {
		return nil
	}
	first := problems[0]
	message := fmt.Sprintf("%s, the first in %s: %s",
		count(len(problems), "fault"), cmp.Or(first.File, first.Part), first.Message)
	return refusal(first.Code, message, first.Hint)
}

func (a *app) rebuild() *cobra.Command {
	return &cobra.Command{
		Use:     "rebuild",
		Short:   "Make the projections again from the log",
		Long:    "Every query answers as before. It is safe to interrupt.",
		Example: "ebb rebuild",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := ask(cmd.Context(), a, (*admin.Client).Rebuild)
			if err != nil {
				return err
			}
			return answer(a, r, func(w io.Writer) {
				fmt.Fprintf(w, "Rebuilt the projections: %s from %s.\n",
					count(r.Messages, "message"), count(r.Commits, "commit"))
			})
		},
	}
}

func (a *app) migrate() *cobra.Command {
	var request maintain.MigrateRequest
	cmd := &cobra.Command{
		Use:     "migrate",
		Short:   "Bring the store to this release's format",
		Long:    "A store from a newer release is refused, and left untouched.",
		Example: "ebb migrate --dry-run",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			var r maintain.MigrateResult
			running := func(c *admin.Client) (err error) {
				r, err = c.Migrate(ctx, request)
				return err
			}
			stopped := func() (err error) {
				r, err = engine.Migrate(ctx, a.dir, request.DryRun, a.engineOptions())
				return err
			}
			if err := a.reach(ctx, running, stopped); err != nil {
				return err
			}
			return answer(a, r, func(w io.Writer) {
				switch {
				case len(r.Steps) == 0:
					fmt.Fprintf(w, "The store is up to date, at format %d.\n", r.To)
				case r.DryRun:
					fmt.Fprintf(w, "Nothing was changed. Going from format %d to %d would take:\n", r.From, r.To)
				default:
					fmt.Fprintf(w, "Migrated from format %d to %d:\n", r.From, r.To)
				}
				writeBlock(w, "  ", strings.Join(r.Steps, "\n"))
			})
		},
	}
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "list the steps, and apply none")
	return cmd
}

func (a *app) rekey() *cobra.Command {
	return &cobra.Command{
		Use:   "rekey",
		Short: "Seal the key files and archives under the current master key",
		Long: `First add the new key under encryption.keys and make it current. Afterwards, destroying a key that is
no longer needed closes every older backup and snapshot. It can be interrupted and run again.`,
		Example: "ebb keygen .ebb/next.key\nebb rekey",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := ask(cmd.Context(), a, (*admin.Client).Rekey)
			if err != nil {
				return err
			}
			return cmp.Or(answer(a, r, func(w io.Writer) { writeRekey(w, r) }), problemsError(r.Problems))
		},
	}
}

func writeRekey(w io.Writer, r maintain.RekeyResult) {
	fmt.Fprintf(w, "Sealed %s and %s under key %s.%s\n",
		count(r.KeyFiles, "key file"), count(r.Archives, "archive"), plain(r.Current),
		when(r.KeyFiles+r.Archives+len(r.Problems) == 0, " Everything was under it already."))
	if len(r.Unneeded) > 0 {
		unneeded := plain(strings.Join(r.Unneeded, ", "))
		fmt.Fprintf(w, "Keys no longer needed: %s. Backups made before now still need them.\n", unneeded)
	}
	writeProblems(w, r.Problems)
}

func (a *app) salvage() *cobra.Command {
	return &cobra.Command{
		Use:   "salvage",
		Short: "Make a new log from all that is whole in a damaged one",
		Long: `For a log that "ebb check" or "ebb start" reports as damaged. The damaged log is set aside, never
deleted, and what could not be saved is named. The engine must be stopped.`,
		Example: "ebb check\nebb salvage",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			var r maintain.SalvageResult
			err := a.alone(ctx, func() (err error) {
				r, err = engine.Salvage(ctx, a.dir, a.engineOptions())
				return err
			})
			if err != nil {
				return err
			}
			return answer(a, r, func(w io.Writer) {
				fmt.Fprintf(w, "Saved %s from %s, and lost %s.\n",
					count(r.Messages, "message"), count(r.Commits, "commit"), count(r.Lost, "commit"))
				writeProblems(w, r.Problems)
				if r.SetAside != "" {
					fmt.Fprintf(w, "The old log is in %s. Remove it when you no longer need it.\n", plain(r.SetAside))
				}
			})
		},
	}
}
