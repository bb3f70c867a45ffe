package status

import (
	"time"

	"ebb/engine/alarm"
	"ebb/engine/fault"
	"ebb/retention"
)

// PolicyRequest asks how long data is kept.
type PolicyRequest struct {
	Tenant string `json:"tenant,omitempty" doc:"Give this tenant's periods and data alone, which reads every archive."`
	Chart  bool   `json:"chart,omitempty" doc:"Also give each channel's ages and forecast, which reads every row."`
}

func (r PolicyRequest) Check() error {
	if r.Chart && r.Tenant != "" {
		return fault.BadRequest("the chart is of every tenant").WithHint("leave out chart or tenant")
	}
	return nil
}

// PolicyResult is the rules in force beside what the store really holds.
type PolicyResult struct {
	Stopped       []alarm.Alarm      `json:"stopped,omitempty" doc:"The alarms that keep sweeps from deleting some or all of what is due."`
	Waiting       []retention.Change `json:"waiting,omitempty" doc:"Changes in the files that are not in force, since they wait for consent."`
	At            time.Time          `json:"at"`
	Tenant        string             `json:"tenant,omitempty"`
	Untied        []string           `json:"untied,omitempty" doc:"With a tenant: the channels and folders that cannot tell whose their data is."`
	Channels      []ChannelPolicy    `json:"channels"`
	Folders       []FolderPolicy     `json:"folders"`
	Archive       *ArchivePolicy     `json:"archive" doc:"Null without an archive."`
	Audit         AuditPolicy        `json:"audit"`
	Holds         int                `json:"holds" doc:"With those of heldRecords."`
	HeldRecords   int                `json:"heldRecords" doc:"Records whose own hold field is true."`
	OutOfSight    []fault.Problem    `json:"outOfSight" doc:"Missing archives and former places, in which nothing expires."`
	Interval      retention.Period   `json:"interval" doc:"Between sweeps."`
	LastSweep     time.Time          `json:"lastSweep,omitzero"`
	LastGoodSweep time.Time          `json:"lastGoodSweep,omitzero"`
	NotReached    []string           `json:"notReached" doc:"What retention does not reach."`
}

// ChannelPolicy is one class of data.
type ChannelPolicy struct {
	Name          string            `json:"name"`
	Removed       bool              `json:"removed,omitempty" doc:"It has messages but is no longer in the project."`
	Table         *TablePolicy      `json:"table,omitempty" doc:"Set if this is a table, whose rows count as stored messages."`
	Rule          retention.Rule    `json:"rule"`
	Summary       string            `json:"summary" doc:"The rule in words."`
	Lifetime      retention.Period  `json:"lifetime" doc:"The period of a done message and then of its archive, from when its clock starts: with rule.field, the time in that field."`
	Archived      int               `json:"archived,omitempty" doc:"With a tenant: its messages that are in archives."`
	SetIn         map[string]string `json:"setIn" doc:"For retention, content, metadata, failed, tenants and storage: file and line, or default."`
	Storage       string            `json:"storage"`
	ReferencedBy  []string          `json:"referencedBy,omitempty" doc:"Channels whose records keep this one's."`
	Counts        Counts            `json:"counts"`
	Oldest        time.Time         `json:"oldest,omitzero" doc:"When the oldest message still held was received."`
	OldestContent time.Time         `json:"oldestContent,omitzero"`
	Overdue       int               `json:"overdue" doc:"Past its period and still here."`
	OldestOverdue time.Time         `json:"oldestOverdue,omitzero"`
	Held          int               `json:"held" doc:"Of those, what holds keep."`
	Ages          []Bucket          `json:"ages,omitempty" doc:"Messages by time since they were received."`
	Forecast      []Bucket          `json:"forecast,omitempty" doc:"Messages by time until they are due. The last bucket has those that never are."`
}

// A Bucket counts what lies within UpTo and not within the bucket before it.
type Bucket struct {
	UpTo  retention.Period `json:"upTo"`
	Count int              `json:"count"`
}

// NewBuckets returns an empty histogram, from a minute to forever.
func NewBuckets() []Bucket {
	const day, year = retention.Day, retention.Year
	var buckets []Bucket
	for _, p := range []retention.Period{
		retention.Minute, retention.Hour, day, 7 * day, 30 * day, 90 * day, 180 * day, year, 3 * year, retention.MaxPeriod,
		retention.Forever,
	} {
		buckets = append(buckets, Bucket{UpTo: p})
	}
	return buckets
}

// FolderPolicy is one folder of loose files.
type FolderPolicy struct {
	Name       string           `json:"name"`
	Dir        string           `json:"dir"`
	After      retention.Period `json:"after"`
	SetIn      string           `json:"setIn"`
	Files      int              `json:"files"`
	Oldest     time.Time        `json:"oldest,omitzero"`
	Overdue    int              `json:"overdue"`
	Connection string           `json:"connection,omitempty"`
	Error      string           `json:"error,omitempty" doc:"Why the files over a connection could not be counted."`
}

// ArchivePolicy is how long a copy outlives the message.
type ArchivePolicy struct {
	Dir        string           `json:"dir"`
	Keep       retention.Period `json:"keep"`
	SetIn      string           `json:"setIn"`
	Files      int              `json:"files"`
	Missing    int              `json:"missing" doc:"Written, and not in the folder."`
	Unsearched int              `json:"unsearched,omitempty" doc:"With a tenant: the archives that are missing or cannot be read."`
	Oldest     time.Time        `json:"oldest,omitzero"`
}

// AuditPolicy is how long the audit log keeps an entry.
type AuditPolicy struct {
	Keep    retention.Period `json:"keep"`
	SetIn   string           `json:"setIn"`
	Entries int              `json:"entries"`
	Oldest  time.Time        `json:"oldest,omitzero"`
}
