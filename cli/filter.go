package cli

import (
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"ebb/engine/search"
)

const timeForms = "Write a TIME as 2027-03-15, as 2027-03-15T08:30:00Z, or as so long ago: 90m, 3d.\n" +
	"Without a zone it is UTC."

func (a *app) filterFlags(cmd *cobra.Command, f *search.Filter) {
	a.channelFlag(cmd, &f.Channel)
	cmd.Flags().Var(once{&f.Status}, "status", "only this `STATUS`: pending, failed, delivered, filtered, cleared or stored")
	completeFrom(cmd, "status", search.Statuses...)
	spanFlags(cmd, &f.Since, &f.Until)
	fieldFlags(cmd, &f.Where, &f.Tenant)
	cmd.Flags().Var(once{&f.Text}, "text",
		"only content that has this `TEXT`; it reads every message, and is audited as a view")
}

func (a *app) selectorFlags(cmd *cobra.Command, s *search.Selector) {
	cmd.Flags().Var(idFlag{&s.Message}, "message", "only the message with this `ID`")
	a.channelFlag(cmd, &s.Channel)
	fieldFlags(cmd, &s.Where, &s.Tenant)
}

const selectorForms = "A SELECTOR is one or more of --message, --channel, --tenant and --where, all of which must match."

func fieldFlags(cmd *cobra.Command, where *search.Where, tenant *string) {
	cmd.Flags().Var(where, "where", "only where `FIELD=VALUE`; can be repeated")
	cmd.Flags().Var(once{tenant}, "tenant", "only this `TENANT`")
}

func spanFlags(cmd *cobra.Command, since *search.Time, until *search.Until) {
	cmd.Flags().Var(since, "since", "only from this `TIME` on")
	cmd.Flags().Var(until, "until", "only before this `TIME`; a date with no time includes that day")
}

func reasonFlag(cmd *cobra.Command, reason *string) {
	cmd.Flags().Var(once{reason}, "reason", "the `TEXT` for the audit log, such as a case number; never an identifier")
}

func pageFlags(cmd *cobra.Command, p *search.Page) {
	p.Limit = search.DefaultLimit
	cmd.Flags().Var(limitFlag{&p.Limit}, "limit", fmt.Sprintf("list `N` at most, up to %d", search.MaxLimit))
	cmd.Flags().Var(idFlag{&p.Before}, "before", "start below this `ID`, for the next page")
}

// limitFlag refuses 0, which a request would take for the default.
type limitFlag struct{ n *int }

func (f limitFlag) String() string { return number(*f.n) }
func (f limitFlag) Type() string   { return "int" }
func (f limitFlag) Set(text string) (err error) {
	*f.n, err = strconv.Atoi(text)
	if err != nil || *f.n < 1 {
		return usage("it must be a whole number from 1", "")
	}
	return nil
}

func writeNext(w io.Writer, next *uint64) {
	if next != nil {
		fmt.Fprintf(w, "There are more. For the next page: --before %d\n", *next)
	}
}

func describeGap(gap search.Unsearched) string {
	what := gap.File
	switch {
	case what != "":
	case gap.Channel == "":
		return plain(gap.Cause)
	case gap.Kind != "":
		what = when(gap.Count > 1, count(gap.Count, "item")+" of ") + "the " + gap.Kind + " " + gap.Channel
	default:
		listed := len(gap.IDs) > 0 && len(gap.IDs) <= 10
		what = count(gap.Count, "message") + " of " + gap.Channel + when(listed, " ("+gap.IDs.String()+")")
	}
	return plain(what + ": " + gap.Cause)
}

func writeGaps(w io.Writer, gaps []search.Unsearched) {
	for _, gap := range gaps {
		fmt.Fprintln(w, "Not searched:", describeGap(gap))
	}
}
