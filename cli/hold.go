package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/deletion"
	"ebb/engine/search"
)

func (a *app) hold() *cobra.Command {
	return group(&cobra.Command{
		Use:     "hold",
		Short:   "Keep messages from being deleted",
		Long:    "A hold wins over every clock, the drop after delivery, a purge and an archive's keep.",
		Example: "ebb hold add --tenant acme --reason \"case 2291\"",
	}, a.holdAdd(), a.holdList(), a.holdRelease())
}

func (a *app) holdAdd() *cobra.Command {
	var request deletion.HoldRequest
	cmd := &cobra.Command{
		Use:     "add SELECTOR --reason TEXT",
		Short:   "Place a hold",
		Long:    "The hold also covers matching messages that arrive later.\n" + selectorForms,
		Example: "ebb hold add --where mrn=TEST-1001 --reason \"case 2291\"",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := call(cmd.Context(), a, (*admin.Client).AddHold, request)
			if err != nil {
				return err
			}
			return answer(a, result, func(w io.Writer) { writePlacedHold(w, request, result) })
		},
	}
	a.selectorFlags(cmd, &request.Selector)
	reasonFlag(cmd, &request.Reason)
	_ = cmd.MarkFlagRequired("reason")
	return cmd
}

func writePlacedHold(w io.Writer, request deletion.HoldRequest, r deletion.HoldResult) {
	covered := count(r.Matched-r.Rows, "message") + when(r.Rows > 0, " and "+count(r.Rows, "table row"))
	later := when(request.Message == 0, ", and any that match later")
	fmt.Fprintf(w, "Placed hold %d. It covers %s now%s.\n", r.ID, covered, later)
	if messages := r.Archived - r.ArchivedRows; messages > 0 {
		fmt.Fprintf(w, "It also covers %s in archives.\n", count(messages, "message"))
	}
	if r.ArchivedRows > 0 {
		fmt.Fprintf(w, "It also covers %s in archives.\n", count(r.ArchivedRows, "table row"))
	}
	for _, name := range r.Folders {
		fmt.Fprintf(w, "It also covers the tenant's files in folder %s.\n", name)
	}
	for _, name := range r.NoContent {
		fmt.Fprintf(w, "Channel %s stores no content, so there it keeps only rows.\n", name)
	}
	if r.CoversNothing {
		fmt.Fprintln(w, "It covers nothing yet, stored or archived. "+
			"Values are compared exactly, case included: check the selector.")
	}
	if r.Untied > 0 {
		fmt.Fprintf(w, "Tied to nobody, and so not kept by it: %s with no tenant, or no content left to match by.\n",
			count(r.Untied, "row"))
	}
	writeGaps(w, r.Gaps)
}

func (a *app) holdList() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the holds in force",
		Example: "ebb hold list",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := ask(cmd.Context(), a, (*admin.Client).Holds)
			if err != nil {
				return err
			}
			return answer(a, result, func(w io.Writer) {
				for _, id := range result.ByTags {
					fmt.Fprintf(w, "Hold %d is in force, but a restore knows it only by its tags. Place it again, or release it.\n", id)
				}
				if len(result.Holds)+len(result.ByTags) == 0 {
					fmt.Fprintln(w, "No holds.")
				}
				if len(result.Holds) == 0 {
					return
				}
				t := newTable(w, "ID", "PLACED", "ACTOR", "SELECTOR", "REASON")
				for _, h := range result.Holds {
					t.row(number(h.ID), stamp(h.Placed), h.Actor, describeSelector(h.Selector), h.Reason)
				}
				t.end()
			})
		},
	}
}

func describeSelector(s search.Selector) string {
	return strings.TrimSpace(when(s.Message > 0, "message="+number(s.Message)+" ") +
		when(s.Channel != "", "channel="+s.Channel+" ") +
		when(s.Tenant != "", "tenant="+s.Tenant+" ") + s.Where.String())
}

func (a *app) holdRelease() *cobra.Command {
	var request deletion.ReleaseRequest
	cmd := &cobra.Command{
		Use:     "release ID --reason TEXT",
		Short:   "Release a hold",
		Long:    "Clocks run on under a hold, so what fell due meanwhile goes at the next sweep.",
		Example: "ebb hold release 3 --reason \"case 2291 closed\"",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.ID, err = parseID(args[0]); err != nil {
				return err
			}
			hold, err := call(cmd.Context(), a, (*admin.Client).ReleaseHold, request)
			if err != nil {
				return err
			}
			return answer(a, hold, func(w io.Writer) {
				fmt.Fprintf(w, "Released hold %d. What is due, and under no other hold, goes at the next sweep.\n", hold.ID)
			})
		},
	}
	reasonFlag(cmd, &request.Reason)
	_ = cmd.MarkFlagRequired("reason")
	return cmd
}
