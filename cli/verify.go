package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/query"
)

func (a *app) verify() *cobra.Command {
	var request query.VerifyRequest
	cmd := &cobra.Command{
		Use:   "verify [ID...]",
		Short: "Say what today's transforms would do differently with stored messages",
		Long: "Changes and sends nothing. It reads content, so it is audited. Exits 1 if any message would differ.\n" +
			timeForms,
		Example: "ebb verify --channel adt-to-lab --since 7d",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.IDs, err = parseIDs(args); err != nil {
				return err
			}
			r, err := call(cmd.Context(), a, (*admin.Client).Verify, request)
			if err != nil {
				return err
			}
			err = answer(a, r, func(w io.Writer) {
				for _, d := range r.Differences {
					fmt.Fprintf(w, "Message %d (%s): %s\n", d.ID, d.Channel, plain(d.Summary))
					writeBlock(w, "", d.Diff)
				}
				fmt.Fprintf(w, "Checked %s: %d the same, %d would differ%s.\n",
					count(r.Checked, "message"), r.Same, r.Different,
					when(r.Skipped > 0, "; skipped "+number(r.Skipped)+" whose content or channel is gone"))
			})
			if err != nil || r.Different == 0 {
				return err
			}
			return refusal("different", count(r.Different, "message")+" would come out differently",
				"nothing was changed; ebb replay sends the new outputs")
		},
	}
	a.filterFlags(cmd, &request.Filter)
	cmd.Flags().Var(limitFlag{&request.Limit}, "limit", "only the newest `N`")
	return cmd
}
