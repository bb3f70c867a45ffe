package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/query"
)

func (a *app) show() *cobra.Command {
	var content, raw bool
	var destination string
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a message, its deliveries, and when it expires",
		Long: `Content is shown only on request, and only once the view is in the audit log. --content escapes
control characters; --raw writes the bytes as they were received, and nothing else, even with --json.`,
		Example: "ebb messages show 12 --content\nebb messages show 12 --raw > message.hl7",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := parseID(args[0])
			switch {
			case err != nil:
				return err
			case raw && content:
				return usage("--content and --raw cannot be used together", "")
			case destination != "" && !raw:
				return usage("--destination goes with --raw", "")
			case raw:
				return stream(cmd.Context(), a, (*admin.Client).Raw, query.RawRequest{ID: id, Destination: destination})
			}
			result, err := call(cmd.Context(), a, (*admin.Client).Show, query.ShowRequest{ID: id, Content: content})
			if err != nil {
				return err
			}
			return answer(a, result, func(w io.Writer) {
				writeRow(w, result)
				writeDeliveries(w, result.Deliveries)
				if content {
					writeContent(w, result)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&content, "content", false, "also show the body, fields, outputs and error texts")
	cmd.Flags().BoolVar(&raw, "raw", false, "write only the exact bytes that were received")
	cmd.Flags().Var(once{&destination}, "destination", "with --raw, write the output for the destination `NAME` instead")
	return cmd
}

func writeRow(w io.Writer, r query.ShowResult) {
	m, t := r.Message, newTable(w)
	t.fact("Message", number(m.ID))
	t.fact("Channel", m.Channel)
	t.fact("Status", m.Status+when(m.Code != "", " ("+m.Code+")"))
	t.fact("Received", stamp(m.Received))
	t.fact("Last active", stamp(m.LastActive))
	t.fact("Restored", stamp(m.Restored))
	t.fact("Size", count(m.Size, "byte"))
	t.fact("Generation", number(m.Generation))
	t.fact("SHA-256", r.Hash)
	t.fact("Possible duplicate", when(m.Duplicate, either(m.DuplicateOf > 0, "of "+number(m.DuplicateOf), "yes")))
	t.fact("Made from", nonzero(m.Parent))
	var children []uint64
	for _, d := range r.Deliveries {
		if d.Child != 0 {
			children = append(children, d.Child)
		}
	}
	t.fact("Made into", ranges(children))
	t.fact("Supersedes", nonzero(m.Supersedes))
	t.fact("Superseded", when(m.Superseded, "yes"))
	t.fact("Holds", ranges(r.Holds))
	t.fact("Content dropped", when(m.ContentDropped, cmp.Or(stamp(m.ContentDroppedAt), "yes")))
	t.fact("Content expires", stamp(r.Expiry.Content))
	t.fact("Retention", describeExpiry(r.Expiry))
	t.end()
}

func describeExpiry(e query.Expiry) string {
	switch {
	case e.Kept != "":
		return "kept: " + e.Kept + when(e.Overdue, "; overdue") +
			when(!e.Row.IsZero(), "; otherwise it expires "+stamp(e.Row))
	case e.Row.IsZero():
		return "kept forever"
	}
	return "expires " + stamp(e.Row) + when(e.Overdue, "; overdue, for the next sweep")
}

func writeDeliveries(w io.Writer, deliveries []query.Delivery) {
	if len(deliveries) == 0 {
		return
	}
	fmt.Fprintln(w)
	t := newTable(w, "DESTINATION", "GENERATION", "STATUS", "ATTEMPTS", "LAST ATTEMPT", "ERROR")
	for _, d := range deliveries {
		t.row(d.Destination, number(d.Generation), describeDelivery(d), number(d.Attempts), stamp(d.LastAttempt),
			d.Code+when(d.Error != "", ": "+d.Error))
	}
	t.end()
}

func describeDelivery(d query.Delivery) string {
	return d.Status + when(d.Edited, ", edited") + when(d.Position > 1, ", behind "+number(d.Position-1))
}

func writeContent(w io.Writer, r query.ShowResult) {
	c := r.Content
	if c == nil {
		fmt.Fprintln(w, "\nThere is no content to show: it was dropped, or never stored.")
		return
	}
	part := func(title, text string) {
		if text != "" {
			fmt.Fprintf(w, "\n%s:\n", title)
			writeBlock(w, "  ", text)
		}
	}
	part("Error", c.Error)
	part("Tenant", plain(c.Tenant))
	part("Source", plain(c.Source))
	if len(c.Meta) > 0 {
		fmt.Fprintln(w, "\nMeta:")
		for _, name := range slices.Sorted(maps.Keys(c.Meta)) {
			fmt.Fprintf(w, "  %s: %s\n", plain(name), plain(string(c.Meta[name])))
		}
	}
	part("Body", c.Body)
	for i, output := range c.Outputs {
		part("Output "+number(i+1), output)
	}
	for _, d := range r.Deliveries {
		if d.Replaced && !slices.Contains(c.Outputs, d.Output) {
			part("Earlier output for "+d.Destination+", generation "+number(d.Generation), d.Output)
		}
	}
	for _, asked := range c.Lookups {
		part("Lookup "+plain(asked.Name+" "+string(asked.Args)), cmp.Or(string(asked.Answer), "null"))
	}
	part("Reply", c.Reply)
	for _, d := range r.Deliveries {
		if d.Answer != nil {
			status := when(d.Answer.Status != 0, "HTTP "+number(d.Answer.Status)+"\n")
			generation := when(d.Generation > 1, ", generation "+number(d.Generation))
			part("Answer from "+d.Destination+generation, status+d.Answer.Body)
		}
	}
}
