package maintain

import (
	"time"

	"ebb/engine/fault"
	"ebb/eventlog/audit"
)

// CheckResult says what was read and what is wrong with it.
type CheckResult struct {
	OK       bool            `json:"ok"`
	Commits  int             `json:"commits"`
	Messages int             `json:"messages"`
	Entries  int             `json:"entries"`
	Archives int             `json:"archives"`
	Problems []fault.Problem `json:"problems"`
}

// RebuildResult says what was replayed.
type RebuildResult struct {
	Commits  int `json:"commits"`
	Messages int `json:"messages"`
}

// MigrateRequest brings the store to this release's format.
type MigrateRequest struct {
	DryRun bool `json:"dryRun,omitempty"`
}

// MigrateResult lists the steps that were, or would be, applied.
type MigrateResult struct {
	DryRun bool     `json:"dryRun"`
	From   int      `json:"from"`
	To     int      `json:"to"`
	Steps  []string `json:"steps"`
}

// RekeyResult says what is now sealed under the current master key.
type RekeyResult struct {
	Current  string          `json:"current"`
	KeyFiles int             `json:"keyFiles"`
	Archives int             `json:"archives"`
	Unneeded []string        `json:"unneeded" doc:"Master keys that nothing is sealed under any more."`
	Problems []fault.Problem `json:"problems"`
}

// RestoreResult says what came back from a backup.
type RestoreResult struct {
	Created  time.Time `json:"created,omitzero"` // when the backup was made
	Messages int       `json:"messages"`
	Holds    int       `json:"holds"`
	Entries  int       `json:"entries"`
	Erased   int       `json:"erased"` // messages purged again
	Paused   []string  `json:"paused"` // channels that had pending deliveries
	// KnownUntil is the time of the last audit entry that was followed. Without erasures there is none.
	KnownUntil time.Time `json:"knownUntil,omitzero"`
	// MissingHolds were placed after the backup, on values that no restored or archived message has.
	MissingHolds audit.Ranges `json:"missingHolds,omitempty"`
	// OpenPurges has the audit entry of each purge that began after the backup and had not ended.
	OpenPurges []uint64 `json:"openPurges,omitempty"`
	// Unrepeated says which purges the restore could not repeat, and what to do.
	Unrepeated []string `json:"unrepeated,omitempty"`
	// SweepsWait is the code of the alarm under which scheduled sweeps wait, if they do.
	SweepsWait string `json:"sweepsWait,omitempty"`
	// SetAside is where forwarded audit files went that the restored log does not continue.
	SetAside []string `json:"setAside,omitempty"`
}

// SalvageResult says what was saved from a damaged log.
type SalvageResult struct {
	SetAside string          `json:"setAside"` // where the damaged log now is
	Commits  int             `json:"commits"`
	Messages int             `json:"messages"`
	Lost     int             `json:"lost"` // commits
	Problems []fault.Problem `json:"problems"`
}
