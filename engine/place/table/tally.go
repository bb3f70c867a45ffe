package table

import (
	"cmp"
	"fmt"
	"slices"
)

// busyCause is why busy rows were left.
const busyCause = "another client had them locked, or was changing them"

// tally is what a pass did or, if it is dry, would do.
type tally struct {
	deleted, children, files int
	archived, archives       int
	held, referenced         int
	// referencedFor counts the referenced rows by cause.
	referencedFor map[string]int
	// unreadable rows have no time, or a NULL in their key. keyless are the latter.
	unreadable, keyless int
	// failed rows were refused by a hook or a constraint, or cannot be handled. busy ones were locked, or had changed.
	failed, busy int
	holds        []uint64
	// cause is why the last of the failed rows did.
	cause string
	// missingFiles were named by deleted rows, and were not there.
	missingFiles int
	// triggers has a warning for each trigger that ran, or would.
	triggers []string
	// fileFault is why some file of a deleted row could not be removed.
	fileFault error
	// uncounted is why a dry pass could not tell which files are there.
	uncounted error
}

func (t *tally) add(more tally) {
	t.deleted += more.deleted
	t.children += more.children
	t.files += more.files
	t.missingFiles += more.missingFiles
	t.archived += more.archived
	t.archives += more.archives
	t.held += more.held
	for cause, rows := range more.referencedFor {
		t.keep(rows, cause)
	}
	t.unreadable += more.unreadable
	t.keyless += more.keyless
	t.busy += more.busy
	t.fail(more.failed, more.cause)
	t.keptBy(more.holds)
	t.fileFault = cmp.Or(more.fileFault, t.fileFault)
	t.uncounted = cmp.Or(more.uncounted, t.uncounted)
}

func (t *tally) fail(rows int, cause string) {
	if rows > 0 {
		t.failed += rows
		t.cause = cause
	}
}

// keep counts rows as referenced.
func (t *tally) keep(rows int, cause string) {
	if t.referencedFor == nil {
		t.referencedFor = map[string]int{}
	}
	t.referenced += rows
	t.referencedFor[cause] += rows
}

func (t *tally) keptBy(holds []uint64) {
	for _, id := range holds {
		if !slices.Contains(t.holds, id) {
			t.holds = append(t.holds, id)
		}
	}
}

// problem returns the error that stopped a pass, or else one for what it had to leave.
func (t *tally) problem(err error) error {
	switch {
	case err != nil:
		return err
	case t.failed > 0:
		return fmt.Errorf("%d of its rows could not be deleted: %s", t.failed, t.cause)
	case t.fileFault != nil:
		return fmt.Errorf("files of deleted rows are still to be removed: %w", t.fileFault)
	case t.uncounted != nil:
		return fmt.Errorf("the files that its rows name could not be counted: %w", t.uncounted)
	}
	return nil
}
