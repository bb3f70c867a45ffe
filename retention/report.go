package retention

import (
	"cmp"
	"time"
)

// Totals counts messages, over a sweep or one channel. In a dry run they say
// what would happen.
type Totals struct {
	Deleted        int `json:"deleted"`
	Deliveries     int `json:"deliveries"`
	ContentDropped int `json:"contentDropped"`
	// Archived messages were written to that many Archives.
	Archived int `json:"archived"`
	Archives int `json:"archives"`
	// Held were due, and kept by a hold.
	Held int `json:"held"`
	// Failed could not be deleted, and are tried again at the next sweep.
	Failed    int `json:"failed"`
	Unaudited int `json:"unaudited"`
}

// Report is what a sweep did. Its Held and Failed count loose files too.
type Report struct {
	DryRun bool      `json:"dryRun"`
	At     time.Time `json:"at"`
	Totals
	// Files counts the loose files removed.
	Files    int             `json:"files"`
	Channels []ChannelReport `json:"channels"`
	Folders  []FolderReport  `json:"folders"`
	// AuditPruned and ArchivesExpired are for a caller that also applies the
	// audit log's clock and `archive.keep`. Line and WriteText show them.
	AuditPruned     int `json:"auditPruned,omitempty"`
	ArchivesExpired int `json:"archivesExpired,omitempty"`
	// ErasurePending is set while some replica of the store may still hold what opens the deleted messages.
	ErasurePending bool `json:"erasurePending,omitempty"`
	// Unfinished is for such a caller's own tasks that failed. They count as Skipped.
	Unfinished []Task `json:"unfinished,omitempty"`
	// Accepted is the changes of rules that this sweep was the first to follow, and Waiting those that it did not follow.
	Accepted []Change `json:"accepted,omitempty"`
	Waiting  []Change `json:"waiting,omitempty"`
}

// Change is a change of rules that does not count until someone accepts it.
type Change struct {
	// Name is a channel's, a table's or a folder's. It is empty for a setting of the whole project.
	Name string `json:"name,omitempty"`
	Code string `json:"code"`
	// Change says what waits, in words that name nobody.
	Change string `json:"change"`
	// Hold, if set, is a hold that needs the old setting. Its release ends the wait.
	Hold uint64 `json:"hold,omitempty"`
	// Stops is set if nothing is deleted there meanwhile, not even by the old rule.
	Stops bool `json:"stops,omitempty"`
}

func (c Change) String() string { return cmp.Or(c.Name, "the project") + ": " + c.Change }

// Task is a part of a sweep that is neither a channel nor a folder.
type Task struct {
	Name string `json:"name"`
	Skip
}

// ChannelReport is one channel's part of a sweep.
type ChannelReport struct {
	Name string `json:"name"`
	Totals
	// Field is the rule's field, if it takes the metadata clock's place.
	Field string `json:"field,omitempty"`
	// Tenants counts those with a period of their own.
	Tenants int `json:"tenants,omitempty"`
	// Clocks has the metadata clock, and the other two if they are set.
	Clocks map[Step]ClockReport `json:"clocks"`
	// Table is set if this is a table, whose rows are counted as a channel's messages are.
	Table *TableReport `json:"table,omitempty"`
	Skip
}

// ClockReport is one step's part of a channel's sweep.
type ClockReport struct {
	Messages   int `json:"messages"`
	Deliveries int `json:"deliveries"`
	Held       int `json:"held"`
	// Before is Rule.Cutoff: absent if the period is forever.
	Before time.Time `json:"before,omitzero"`
}

// FolderReport is one folder's part of a sweep or purge.
type FolderReport struct {
	Name   string    `json:"name"`
	Files  int       `json:"files"`
	Bytes  int64     `json:"bytes"`
	Held   int       `json:"held"`
	Failed int       `json:"failed"`
	Before time.Time `json:"before,omitzero"`
	// Shortened counts the files that lost some of their messages, and so are not among Files.
	Shortened int `json:"shortened,omitempty"`
	Skip
}

func newChannelReport(c Channel, now time.Time) ChannelReport {
	report := ChannelReport{Name: c.Name, Field: c.Rule.Field, Tenants: len(c.Rule.Tenants), Clocks: map[Step]ClockReport{}}
	for _, step := range c.Rule.Steps() {
		report.Clocks[step] = ClockReport{Before: c.Rule.Cutoff(step, now)}
	}
	return report
}

func (c *ChannelReport) add(step Step, a Applied) {
	clock := c.Clocks[step]
	clock.Messages += a.Messages
	clock.Held += a.Held
	if step == DropContent {
		c.ContentDropped += a.Messages
	} else {
		clock.Deliveries += a.Deliveries
		c.Deleted += a.Messages
		c.Deliveries += a.Deliveries
	}
	c.Clocks[step] = clock
	c.Held += a.Held
	c.Failed += a.Failed
	c.Unaudited += a.Unaudited
}

func (r *Report) addChannel(c ChannelReport) {
	r.Channels = append(r.Channels, c)
	r.Deleted += c.Deleted
	r.Deliveries += c.Deliveries
	r.ContentDropped += c.ContentDropped
	r.Archived += c.Archived
	r.Archives += c.Archives
	r.Held += c.Held
	r.Failed += c.Failed
	r.Unaudited += c.Unaudited
}

func (r *Report) addFolder(f FolderReport) {
	r.Folders = append(r.Folders, f)
	r.Files += f.Files
	r.Held += f.Held
	r.Failed += f.Failed
}

// Skipped counts the channels, folders and tasks that the sweep could not finish.
func (r Report) Skipped() int {
	n := len(r.Unfinished)
	for _, c := range r.Channels {
		if c.Skipped != "" {
			n++
		}
	}
	for _, f := range r.Folders {
		if f.Skipped != "" {
			n++
		}
	}
	return n
}

// Errors counts everything that went wrong: Skipped, Failed and Unaudited.
func (r Report) Errors() int { return r.Skipped() + r.Failed + r.Unaudited }
