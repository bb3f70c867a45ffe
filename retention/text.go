package retention

import (
	"fmt"
	"io"
	"strings"
	"time"

	"ebb/internal/plural"
)

// Line is the one line that a sweep logs, such as
// "retention: purged adt-to-lab=124 cache_files=347 held=1 errors=0".
func (r Report) Line() string {
	var b strings.Builder
	b.WriteString("retention: purged")
	for _, c := range r.Channels {
		fmt.Fprintf(&b, " %s=%d", c.Name, c.Deleted)
	}
	for _, f := range r.Folders {
		fmt.Fprintf(&b, " %s_files=%d", f.Name, f.Files)
	}
	if r.AuditPruned > 0 {
		fmt.Fprintf(&b, " audit=%d", r.AuditPruned)
	}
	if r.ArchivesExpired > 0 {
		fmt.Fprintf(&b, " archives=%d", r.ArchivesExpired)
	}
	fmt.Fprintf(&b, " held=%d errors=%d", r.Held, r.Errors())
	if r.ErasurePending {
		b.WriteString(" erasure=pending")
	}
	return b.String()
}

// WriteText prints the report as `ebb retention` does.
func (r Report) WriteText(w io.Writer) error {
	var b strings.Builder
	r.writeTotals(&b)
	for _, change := range r.Accepted {
		if r.DryRun {
			fmt.Fprintf(&b, "Would accept, for %s.\n", change)
		} else {
			fmt.Fprintf(&b, "Accepted, for %s.\n", change)
		}
	}
	for _, change := range r.Waiting {
		state := "The old rule still applies to"
		if change.Stops {
			state = "Nothing is deleted, until it is accepted, from"
		}
		fmt.Fprintf(&b, "%s %s (%s).\n", state, change, change.Code)
	}
	for _, c := range r.Channels {
		c.write(&b)
	}
	for _, f := range r.Folders {
		scope := "kept forever"
		if !f.Before.IsZero() {
			scope = "modified before " + stamp(f.Before)
		}
		fmt.Fprintf(&b, "folder %s: %s (%s)\n", f.Name, plural.Count(f.Files, "file", "files"), scope)
		if f.Shortened > 0 {
			fmt.Fprintf(&b, "folder %s: only some messages of %s\n", f.Name, plural.Count(f.Shortened, "other file", "other files"))
		}
		f.write(&b, "folder "+f.Name)
	}
	for _, task := range r.Unfinished {
		task.write(&b, task.Name)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (r Report) writeTotals(b *strings.Builder) {
	verb := func(n int) string {
		switch {
		case r.DryRun:
			return "would be"
		case n == 1:
			return "was"
		}
		return "were"
	}
	say := func(n int, one, many, fate string) {
		if n > 0 {
			fmt.Fprintf(b, "%s %s %s.\n", plural.Count(n, one, many), verb(n), fate)
		}
	}
	rows := r.tableRows()
	deleted := messages(r.Deleted-rows.Deleted) + " and " + deliveries(r.Deliveries)
	if rows.Deleted > 0 {
		deleted = plural.Count(rows.Deleted, "table row", "table rows") + ", " + deleted
	}
	if r.DryRun {
		fmt.Fprintf(b, "Retention dry run: %s would be deleted. Nothing was deleted.\n", deleted)
	} else {
		fmt.Fprintf(b, "Retention: %s were deleted.\n", deleted)
	}
	for _, c := range r.Channels {
		if _, set := c.Clocks[DropContent]; set {
			fmt.Fprintf(b, "Content %s dropped from %s.\n", verb(1), messages(r.ContentDropped))
			break
		}
	}
	say(r.Archived-rows.Archived, "message", "messages", "archived first")
	say(rows.Archived, "table row", "table rows", "archived first")
	say(r.Files, "file", "files", "removed")
	say(r.AuditPruned, "audit entry", "audit entries", "pruned")
	say(r.ArchivesExpired, "archive", "archives", "removed")
	say(r.Held, "overdue item", "overdue items", "kept by a hold")
	say(r.Failed, "item", "items", "left after an error, for the next sweep: see the log")
	say(r.Unaudited, "message", "messages", "deleted without an audit entry: see the log")
	if r.ErasurePending {
		b.WriteString("Erasure is pending: a replica is down, and still has its copy.\n")
	}
}

func (c ChannelReport) write(b *strings.Builder) {
	if c.Table != nil {
		c.writeTable(b)
		return
	}
	row := c.Clocks[DeleteRow]
	scope := "done, and last active before " + stamp(row.Before)
	if row.Before.IsZero() {
		scope = "kept forever"
	} else if c.Field != "" {
		scope = fmt.Sprintf("done, and %s before %s", c.Field, stamp(row.Before))
	}
	if c.Tenants > 0 {
		scope += "; another period for " + plural.Count(c.Tenants, "tenant", "tenants")
	}
	fmt.Fprintf(b, "%s: %s, %s (%s)\n", c.Name, messages(row.Messages), deliveries(row.Deliveries), scope)
	if clock, set := c.Clocks[DropContent]; set {
		fmt.Fprintf(b, "content: %s (done, and last active before %s)\n", messages(clock.Messages), stamp(clock.Before))
	}
	if clock, set := c.Clocks[DeleteFailed]; set {
		fmt.Fprintf(b, "failed: %s, %s (last active before %s)\n", messages(clock.Messages), deliveries(clock.Deliveries),
			stamp(clock.Before))
	}
	c.Skip.write(b, c.Name)
}

func (s Skip) write(b *strings.Builder, name string) {
	if s.Skipped != "" {
		fmt.Fprintf(b, "retention-skipped %s: %s (%s). The next sweep tries again.\n", name, s.Skipped,
			strings.ReplaceAll(s.Cause, "\n", "; "))
	}
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
func messages(n int) string    { return plural.Count(n, "message", "messages") }
func deliveries(n int) string  { return plural.Count(n, "delivery", "deliveries") }
