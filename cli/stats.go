package cli

import (
	"encoding/csv"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ebb/engine/admin"
	"ebb/engine/status"
)

func (a *app) stats() *cobra.Command {
	var request status.StatsRequest
	var asCSV bool
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Count messages and deliveries by day or month",
		Long: "The counts outlive the messages, and hold no identifier. A row with no destination counts messages, and one\n" +
			"with a destination its deliveries. Days are UTC, and count whole.\n" + timeForms,
		Example: "ebb stats --since 7d\nebb stats --by month --csv > volumes.csv",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asCSV && a.json {
				return usage("--csv and --json cannot be used together", "give one of the two")
			}
			result, err := call(cmd.Context(), a, (*admin.Client).Stats, request)
			if err != nil {
				return err
			}
			return answer(a, result, func(w io.Writer) { writeStats(w, result.Rows, asCSV) })
		},
	}
	a.channelFlag(cmd, &request.Channel)
	spanFlags(cmd, &request.Since, &request.Until)
	cmd.Flags().Var(once{&request.By}, "by", "one row for each `PERIOD`: day, the default, or month")
	completeFrom(cmd, "by", "day", "month")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print CSV")
	return cmd
}

func writeStats(w io.Writer, rows []status.StatsRow, asCSV bool) {
	const header = "period channel destination received delivered filtered failed"
	cells := func(r status.StatsRow) []string {
		return []string{
			r.Period, r.Channel, r.Destination,
			number(r.Received), number(r.Delivered), number(r.Filtered), number(r.Failed),
		}
	}
	switch {
	case asCSV:
		records := [][]string{strings.Fields(header)}
		for _, r := range rows {
			r.Channel, r.Destination = notFormula(r.Channel), notFormula(r.Destination)
			records = append(records, cells(r))
		}
		_ = csv.NewWriter(w).WriteAll(records) // the writer beneath keeps the error
	case len(rows) == 0:
		fmt.Fprintln(w, "Nothing was counted.")
	default:
		t := newTable(w, strings.Fields(strings.ToUpper(header))...)
		for _, r := range rows {
			t.row(cells(r)...)
		}
		t.end()
	}
}

// notFormula puts an apostrophe before text that a spreadsheet would run.
func notFormula(text string) string {
	if strings.IndexAny(text, "=+-@\t\r") == 0 {
		return "'" + text
	}
	return text
}
