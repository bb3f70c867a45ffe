package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/pipeline"
)

func (a *app) test() *cobra.Command {
	var update bool
	cmd := &cobra.Command{
		Use:   "test [CHANNEL...]",
		Short: "Run each channel's fixtures through its transform",
		Long: `A fixture is channels/CHANNEL/fixtures/NAME.hl7 beside NAME.expected.hl7, which holds the outputs one
after another and is empty for a message that is filtered. A json channel uses .json likewise.
Exits 1 if any differs.`,
		Example:           "ebb test\nebb test adt-to-lab --update",
		ValidArgsFunction: a.channelNames,
		RunE: func(cmd *cobra.Command, channels []string) error {
			result, err := pipeline.Fixtures(cmd.Context(), a.dir, channels, update)
			if err != nil {
				return err
			}
			if err := answer(a, result, func(w io.Writer) { writeFixtures(w, result) }); err != nil || result.Failed == 0 {
				return err
			}
			return refusal("fixtures-failed", count(result.Failed, "fixture")+" failed",
				"if the new outputs are right, keep them with ebb test --update")
		},
	}
	cmd.Flags().BoolVar(&update, "update", false, "write today's outputs as the expected ones")
	return cmd
}

func writeFixtures(w io.Writer, r pipeline.FixturesResult) {
	if len(r.Fixtures) == 0 {
		fmt.Fprintln(w, "No fixtures. Put a message in channels/CHANNEL/fixtures/NAME.hl7 and run ebb test --update.")
		return
	}
	for _, f := range r.Fixtures {
		fmt.Fprintf(w, "%-7s %s/%s\n", f.Status, f.Channel, plain(f.Name))
		writeBlock(w, "  console: ", strings.Join(f.Console, "\n"))
		writeBlock(w, "  ", f.Error)
		writeBlock(w, "", f.Diff)
	}
	fmt.Fprintf(w, "%d passed, %d failed%s.\n", r.Passed, r.Failed, when(r.Updated > 0, ", "+number(r.Updated)+" updated"))
}
