package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ebb/engine"
	"ebb/engine/admin"
	"ebb/engine/maintain"
	"ebb/eventlog/audit"
)

func (a *app) backup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the store to one consistent file",
		Long: `The engine can be running. FILE is readable by you alone, appears only when it is whole, and never
takes another file's place. It is encrypted under the current master key, and not at all under
"encryption: none". It does not hold the master key, the project's files or the archives.`,
		Example: "ebb backup /backups/ebb-2027-03-15.backup",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := createFile(args[0])
			if err != nil {
				return err
			}
			defer file.discard()
			bytes, err := a.download(cmd.Context(), "backup", file, (*admin.Client).Backup)
			if err != nil {
				return err
			}
			if err := file.keep(); err != nil {
				return err
			}
			result := struct {
				File  string `json:"file"`
				Bytes int64  `json:"bytes"`
			}{args[0], bytes}
			return answer(a, result, func(w io.Writer) { fmt.Fprintf(w, "Wrote %s (%s).\n", plain(args[0]), size(bytes)) })
		},
	}
}

func (a *app) restore() *cobra.Command {
	var erasuresPath string
	var without bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty data folder from a backup",
		Long: `Needs the project's files and the master key that the backup was made under. Holds are kept. Channels
that had deliveries pending start paused. The purges and holds that came after the backup are made again,
from --erasures or else from the project's "file" forwarder. With neither it exits 2.`,
		Example: "ebb restore /backups/ebb-2027-03-15.backup --erasures audit.ndjson",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if without && erasuresPath != "" {
				return usage("--erasures and --without-erasures contradict each other", "give one of them")
			}
			backup, err := openInput(args[0])
			if err != nil {
				return err
			}
			defer backup.Close()
			var erasures io.ReadCloser
			if erasuresPath != "" {
				erasures, err = openInput(erasuresPath)
			} else if !without {
				erasures, erasuresPath, err = engine.ForwardedAudit(a.dir, a.engineOptions())
			}
			if err != nil {
				return err
			}
			if erasures != nil {
				defer erasures.Close()
			}
			ctx := cmd.Context()
			var r maintain.RestoreResult
			err = a.alone(ctx, func() (err error) {
				r, err = engine.Restore(ctx, a.dir, backup, erasures, a.engineOptions())
				return err
			})
			if err != nil {
				return err
			}
			return answer(a, r, func(w io.Writer) { writeRestored(w, r, erasuresPath) })
		},
	}
	cmd.Flags().StringVar(&erasuresPath, "erasures", "",
		"repeat the purges and holds in this `FILE`, an audit export newer than the backup")
	cmd.Flags().BoolVar(&without, "without-erasures", false,
		"bring back what was purged after the backup too; sweeps then wait")
	return cmd
}

func writeRestored(w io.Writer, r maintain.RestoreResult, erasures string) {
	fmt.Fprintf(w, "Restored %s, %s and %s%s.\n",
		count(r.Messages, "message"), count(r.Holds, "hold"), count(r.Entries, "audit entry"),
		when(!r.Created.IsZero(), ", as of "+stamp(r.Created)))
	if erasures != "" {
		fmt.Fprintf(w, "Purged %s again, following %s up to %s. Repeat any purge or hold that came later.\n",
			count(r.Erased, "message"), plain(erasures), stamp(r.KnownUntil))
	} else {
		fmt.Fprintln(w, "What was purged after the backup is back, and holds placed since are gone. Repeat both.")
	}
	if len(r.MissingHolds) > 0 {
		fmt.Fprintf(w, "Place again, from their cases: holds %s. \"ebb audit --action hold\" has their reasons.\n",
			r.MissingHolds)
	}
	if len(r.OpenPurges) > 0 {
		fmt.Fprintf(w, "Purges %s were not finished. \"ebb status\" says what each waits for.\n", audit.RangesOf(r.OpenPurges...))
	}
	for _, sentence := range r.Unrepeated {
		fmt.Fprintln(w, sentence)
	}
	if r.SweepsWait != "" {
		fmt.Fprintln(w, `Scheduled sweeps wait until you run "ebb retention".`)
	}
	for _, path := range r.SetAside {
		fmt.Fprintf(w, "The forwarded audit file is now %s, and a new one begins.\n", plain(path))
	}
	for _, name := range r.Paused {
		fmt.Fprintf(w, "Channel %s is paused, since its pending deliveries may have been made already. "+
			"To send them: ebb channel resume %[1]s\n", name)
	}
}
