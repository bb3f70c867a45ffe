package audit

import (
	"errors"
	"fmt"
)

// Why a log may fail to verify, other than a *Fault.
var (
	ErrEmpty    = errors.New("there are no audit entries to verify")
	ErrWrongKey = errors.New("nothing is signed by this key; use the line that `ebb audit key` prints in the project that wrote it")
)

// A FaultKind is what was done to an entry.
type FaultKind string

// The four ways to alter a log.
const (
	Changed   FaultKind = "changed"
	Removed   FaultKind = "removed"
	Reordered FaultKind = "reordered"
	Inserted  FaultKind = "inserted"
)

// A Fault names the first entry at which a log is not what was written.
type Fault struct {
	Kind  FaultKind `json:"kind"`
	ID    uint64    `json:"id"`   // of an inserted line: the id it claims, or else the id whose place it takes
	Line  int       `json:"line"` // counted from 1
	Cause string    `json:"cause"`
}

func (f *Fault) Error() string {
	return fmt.Sprintf("entry %d was %s (line %d): %s", f.ID, f.Kind, f.Line, f.Cause)
}
