package admin

import (
	"slices"
	"time"
)

// StatusResult is the engine at a glance. It holds no identifier.
type StatusResult struct {
	Running    bool              `json:"running"`
	Standby    bool              `json:"standby,omitempty"`
	Version    string            `json:"version"`
	Now        time.Time         `json:"now"`
	Started    time.Time         `json:"started,omitzero"`
	Channels   []ChannelStatus   `json:"channels"`
	Alarms     []Alarm           `json:"alarms"`
	Forwarders []ForwarderStatus `json:"forwarders"`
	Retention  RetentionStatus   `json:"retention"`
	Holds      int               `json:"holds"`
	Audit      uint64            `json:"audit" doc:"The id of the last audit entry."`
	Disk       Disk              `json:"disk"`
}

// ChannelStatus is one channel, or one that is gone but still has messages.
type ChannelStatus struct {
	Name         string              `json:"name"`
	State        string              `json:"state"`
	Format       string              `json:"format,omitempty"`
	Source       string              `json:"source,omitempty" doc:"Its kind and address."`
	Index        []string            `json:"index" doc:"The fields that where can search."`
	Counts       Counts              `json:"counts"`
	Totals       Totals              `json:"totals"`
	Destinations []DestinationStatus `json:"destinations"`
}

// Counts are the messages held now, by status.
type Counts struct {
	Pending   int `json:"pending"`
	Failed    int `json:"failed"`
	Delivered int `json:"delivered"`
	Filtered  int `json:"filtered"`
	Cleared   int `json:"cleared"`
	Stored    int `json:"stored"`
}

// Total adds the counts up.
func (c Counts) Total() int {
	return c.Pending + c.Failed + c.Delivered + c.Filtered + c.Cleared + c.Stored
}

// Totals only grow while the engine runs, so two readings give a rate.
type Totals struct {
	Received  uint64 `json:"received"`
	Delivered uint64 `json:"delivered" doc:"Deliveries, not messages."`
	Failed    uint64 `json:"failed"`
	Deleted   uint64 `json:"deleted"`
}

// DestinationStatus is one destination's queue.
type DestinationStatus struct {
	Name          string    `json:"name"`
	Backlog       int       `json:"backlog"`
	OldestPending time.Time `json:"oldestPending,omitzero"`
	Code          string    `json:"code,omitempty" doc:"Of the last attempt, if it failed."`
	Blocked       bool      `json:"blocked,omitempty" doc:"A rejected delivery holds up the queue."`
}

// An Alarm stands until its cause is mended.
type Alarm struct {
	Code    string    `json:"code"`
	Message string    `json:"message"`
	Channel string    `json:"channel,omitempty"`
	Hint    string    `json:"hint,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// ForwarderStatus is how far a forwarder, hook or subscriber has read the audit log.
type ForwarderStatus struct {
	Name         string    `json:"name"`
	Cursor       uint64    `json:"cursor"`
	Lag          uint64    `json:"lag" doc:"Entries it has yet to get."`
	Code         string    `json:"code,omitempty" doc:"Of its last failure, while it fails."`
	FailingSince time.Time `json:"failingSince,omitzero"`
}

// RetentionStatus says whether sweeps keep up.
type RetentionStatus struct {
	LastSweep     time.Time `json:"lastSweep,omitzero"`
	LastGoodSweep time.Time `json:"lastGoodSweep,omitzero" doc:"The last that had no error."`
	NextSweep     time.Time `json:"nextSweep,omitzero"`
	OldestOverdue time.Time `json:"oldestOverdue,omitzero" doc:"When the longest overdue item fell due."`
}

// Disk is the data folder's use of its file system, in bytes.
type Disk struct {
	Used    int64 `json:"used"`
	Free    int64 `json:"free"`
	Reserve int64 `json:"reserve" doc:"Sources refuse messages when less than this is free."`
}

// A ChannelAction changes what a channel does.
type ChannelAction string

// The channel actions.
const (
	Pause  ChannelAction = "pause"
	Resume ChannelAction = "resume"
	Stop   ChannelAction = "stop"
	Halt   ChannelAction = "halt"
	Reload ChannelAction = "reload"
)

// ChannelActions lists them all.
var ChannelActions = []ChannelAction{Pause, Resume, Stop, Halt, Reload}

// ChannelRequest applies an action to a channel.
type ChannelRequest struct {
	Channel string        `json:"-" path:"channel"`
	Action  ChannelAction `json:"-" path:"action"`
}

func (r ChannelRequest) channel() string { return r.Channel }

func (r ChannelRequest) check() error {
	if !slices.Contains(ChannelActions, r.Action) {
		return badRequest("there is no channel action %q", r.Action).WithHint("use pause, resume, stop, halt or reload")
	}
	return nil
}

// ChannelResult is the channel's state afterwards.
type ChannelResult struct {
	Name     string `json:"name"`
	State    string `json:"state"`
	Previous string `json:"previous"`
}
