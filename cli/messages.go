package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/query"
)

func (a *app) messages() *cobra.Command {
	var request query.MessagesRequest
	cmd := &cobra.Command{
		Use:   "messages",
		Short: "List or count stored messages",
		Long: "Lists messages, newest first. An operator also sees the type and control id of HL7, or the chosen --fields.\n" +
			"The search is audited.\n" + timeForms,
		Example: "ebb messages --status failed --since 24h\n" +
			"ebb messages --destination lab --status pending --fields type,mrn\n" +
			"ebb messages --where mrn=TEST-1001\nebb messages --channel adt-to-lab --count",
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			request.Header = true
			result, err := call(cmd.Context(), a, (*admin.Client).Messages, request)
			if err != nil {
				return err
			}
			for _, gap := range result.Unsearched {
				a.note("warning", "not searched: "+describeGap(gap))
			}
			return answer(a, result, func(w io.Writer) { writeMessages(w, result) })
		},
	}
	a.filterFlags(cmd, &request.Filter)
	cmd.Flags().Var(once{&request.Destination}, "destination",
		"only those for the destination `NAME`; --status is then that delivery's")
	cmd.Flags().StringSliceVar(&request.Fields, "fields", nil, "show these `FIELDS` as columns, such as type,controlId,mrn")
	pageFlags(cmd, &request.Page)
	cmd.Flags().BoolVar(&request.Count, "count", false, "print how many match, and list none")
	cmd.AddCommand(a.show())
	return cmd
}

func writeMessages(w io.Writer, r query.MessagesResult) {
	switch {
	case r.Count != nil:
		fmt.Fprintln(w, *r.Count)
		return
	case len(r.Messages) == 0:
		fmt.Fprintln(w, "No messages.")
	default:
		header := []string{"ID", "CHANNEL", "STATUS", "RECEIVED", "LAST ACTIVE", "SIZE", "NOTES"}
		t := newTable(w, append(header, strings.Fields(strings.ToUpper(strings.Join(r.Columns, " ")))...)...)
		for _, m := range r.Messages {
			cells := []string{
				number(m.ID), m.Channel, m.Status, stamp(m.Received), stamp(m.LastActive), number(m.Size), notes(m),
			}
			for _, name := range r.Columns {
				cells = append(cells, m.Fields[name])
			}
			t.row(cells...)
		}
		t.end()
	}
	writeNext(w, r.Next)
}

func notes(m query.Message) string {
	return strings.Join(strings.Fields(m.Code+
		when(len(m.FailedAt) > 0, " failed-at:"+strings.Join(m.FailedAt, "+"))+
		when(m.Held, " held")+
		when(m.Duplicate, " possible-duplicate")+
		when(m.ContentDropped, " content-dropped")+
		when(m.Superseded, " superseded")+
		when(!m.Restored.IsZero(), " restored")), ", ")
}
