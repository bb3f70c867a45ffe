package retention

import (
	"fmt"
	"strings"

	"ebb/internal/plural"
)

// CodeTable is the code of `retention-skipped` for a table.
const CodeTable = "ERR_EBB_RETENTION_TABLE"

// TableReport is what a sweep says of a table and not of a channel.
type TableReport struct {
	// Waiting is set if the table was left alone, because its rule waits for consent.
	Waiting bool `json:"waiting,omitempty"`
	// Children and Files went with the rows.
	Children int `json:"children"`
	Files    int `json:"files"`
	// These rows were kept: due but named by another row; with no time that can be read; due but locked or just changed.
	Referenced int `json:"referenced"`
	Unreadable int `json:"unreadable"`
	Busy       int `json:"busy"`
}

// AddTable puts a table's part into the report.
func (r *Report) AddTable(table ChannelReport) {
	r.addChannel(table)
	r.Files += table.Table.Files
}

// tableRows sums up what the tables add to the report's totals.
func (r Report) tableRows() (sum Totals) {
	for _, c := range r.Channels {
		if c.Table != nil {
			sum.Deleted += c.Deleted
			sum.Archived += c.Archived
		}
	}
	return sum
}

func (c ChannelReport) writeTable(b *strings.Builder) {
	t, before := c.Table, c.Clocks[DeleteRow].Before
	scope := "kept forever"
	if t.Waiting {
		scope = "its rule waits for `ebb retention --accept`"
	} else if !before.IsZero() {
		scope = c.Field + " before " + stamp(before)
	}
	if c.Tenants > 0 && !t.Waiting {
		scope += "; another period for " + plural.Count(c.Tenants, "tenant", "tenants")
	}
	fmt.Fprintf(b, "table %s: %s, %s, %s (%s)\n", c.Name, plural.Count(c.Deleted, "row", "rows"),
		plural.Count(t.Children, "child row", "child rows"), plural.Count(t.Files, "file", "files"), scope)
	var kept []string
	for i, n := range []int{c.Held, t.Referenced, t.Unreadable, t.Busy} {
		if n > 0 {
			kept = append(kept, fmt.Sprint(n, []string{
				" held", " named by other rows", " with no readable time", " locked or just changed",
			}[i]))
		}
	}
	if len(kept) > 0 {
		fmt.Fprintf(b, "  kept: %s\n", strings.Join(kept, ", "))
	}
	c.Skip.write(b, c.Name)
}
