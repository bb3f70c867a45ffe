package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/place"
)

const archiveForms = `FILE is a path from the folder you are in or from the project's, ` +
	`or a name as "ebb archive list" prints it.`

func (a *app) archive() *cobra.Command {
	return group(&cobra.Command{
		Use:     "archive",
		Short:   "List, verify, read, restore and forget archives",
		Long:    "An archive also opens without Ebb: age -d -i KEY FILE | gunzip",
		Example: "ebb archive list",
	},
		a.archiveTable((*admin.Client).Archives, "", &cobra.Command{
			Use:     "list [FILE...]",
			Short:   "List archives, newest first",
			Example: "ebb archive list --channel adt-to-lab",
		}),
		a.archiveTable((*admin.Client).VerifyArchives, " verified", &cobra.Command{
			Use:     "verify [FILE...]",
			Short:   "Read archives through, and check that none was changed or cut short",
			Example: "ebb archive verify",
		}),
		a.archiveCat(), a.archiveRestore(), a.archiveForget())
}

// archivePath makes a path absolute, since a running engine is in another folder.
func (a *app) archivePath(file string) string {
	for _, candidate := range []string{file, a.inProject(file)} {
		if path, err := filepath.Abs(candidate); err == nil && file != "" {
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return file
}

// archiveTable completes a command that prints a table of archives. outcome follows their count.
func (a *app) archiveTable(
	method operation[place.ArchivesRequest, place.ArchivesResult], outcome string, cmd *cobra.Command,
) *cobra.Command {
	var request place.ArchivesRequest
	cmd.Long = "Exits 1 if an archive is missing or cannot be read.\n" + archiveForms
	a.channelFlag(cmd, &request.Channel)
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		for _, file := range files {
			request.Files = append(request.Files, a.archivePath(file))
		}
		result, err := call(cmd.Context(), a, method, request)
		if err != nil {
			return err
		}
		err = answer(a, result, func(w io.Writer) {
			writeArchives(w, result, a.tableNames(cmd.Context(), result))
			fmt.Fprintf(w, "%s%s.\n", count(len(result.Archives), "archive"), outcome)
			writeProblems(w, result.Problems)
		})
		if err != nil {
			return err
		}
		return problemsError(result.Problems)
	}
	return cmd
}

// tableNames returns the project's tables, which a list of archives does not tell from its channels.
func (a *app) tableNames(ctx context.Context, r place.ArchivesResult) (names []string) {
	if len(r.Archives) == 0 {
		return nil
	}
	state, _ := ask(ctx, a, (*admin.Client).Status) // only the headings depend on it
	for _, table := range state.Tables {
		names = append(names, table.Name)
	}
	return names
}

// headings returns those of a column that names channels or tables, and of one that counts what they have.
func headings(names, tables []string) (name, count string) {
	isTable := func(name string) bool { return slices.Contains(tables, name) }
	switch {
	case !slices.ContainsFunc(names, isTable):
		return "CHANNEL", "MESSAGES"
	case len(slices.DeleteFunc(slices.Clone(names), isTable)) == 0:
		return "TABLE", "ROWS"
	}
	return "CHANNEL OR TABLE", "MESSAGES OR ROWS"
}

func writeArchives(w io.Writer, r place.ArchivesResult, tables []string) {
	if len(r.Archives) == 0 {
		return
	}
	var names []string
	for _, f := range r.Archives {
		names = append(names, f.Channel)
	}
	nameHeading, countHeading := headings(names, tables)
	t := newTable(w, "FILE", nameHeading, "STEP", countHeading, "CREATED", "KEY", "SIZE")
	for _, f := range r.Archives {
		t.row(f.File, f.Channel, f.Step, number(f.Count), stamp(f.Created), f.KeyID, size(f.Size))
	}
	t.end()
}

func (a *app) archiveCat() *cobra.Command {
	return &cobra.Command{
		Use:     "cat FILE",
		Short:   "Print an archive's NDJSON",
		Long:    "A header, one line a message, and a trailer. The read is audited.\n" + archiveForms,
		Example: "ebb archive cat archive/adt-to-lab/NAME.ndjson.gz.age",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return stream(cmd.Context(), a, (*admin.Client).CatArchive, place.ArchiveRequest{File: a.archivePath(args[0])})
		},
	}
}

func (a *app) archiveRestore() *cobra.Command {
	return &cobra.Command{
		Use:     "restore FILE",
		Short:   "Bring an archive's messages back into the store",
		Long:    "Their clocks start again. A message that was purged does not come back.\n" + archiveForms,
		Example: "ebb archive restore archive/adt-to-lab/NAME.ndjson.gz.age",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := place.ArchiveRequest{File: a.archivePath(args[0])}
			result, err := call(cmd.Context(), a, (*admin.Client).RestoreArchive, request)
			if err != nil {
				return err
			}
			return answer(a, result, func(w io.Writer) {
				if result.Restored > len(result.IDs) {
					fmt.Fprintf(w, "Restored %s.\n", count(result.Restored, "table row"))
				} else {
					writeIDs(w, "Restored", result.IDs)
				}
				t := newTable(w)
				t.fact("Already in the store", nonzero(result.Present))
				t.fact("Purged, so left out", nonzero(result.Purged))
				t.end()
			})
		},
	}
}

func (a *app) archiveForget() *cobra.Command {
	var request place.ForgetRequest
	cmd := &cobra.Command{
		Use:   "forget FILE... --reason TEXT",
		Short: "Take archives that are lost for good off the inventory",
		Long: `Purges, rekeys and checks then stop waiting for them, and later receipts name them. One that turns up again
is listed again. FILE can also be the name of a folder, table or other place that the project no longer has.`,
		Example: "ebb archive forget adt-to-lab/NAME.ndjson.gz.age --reason \"incident 88\"",
		RunE: func(cmd *cobra.Command, files []string) error {
			request.Files = files
			result, err := call(cmd.Context(), a, (*admin.Client).ForgetArchive, request)
			if err != nil {
				return err
			}
			return answer(a, result, func(w io.Writer) {
				for _, name := range result.Forgotten {
					fmt.Fprintln(w, "Forgot", plain(name))
				}
				if len(result.Forgotten) == 0 {
					fmt.Fprintln(w, "No archive is missing.")
				}
			})
		},
	}
	reasonFlag(cmd, &request.Reason)
	cmd.Flags().BoolVar(&request.Missing, "missing", false, "forget every archive that is missing")
	return cmd
}
