package maintain

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// Check reads a store that no engine is using, however damaged, and changes nothing.
func (o Offline) Check(ctx context.Context) (CheckResult, error) {
	c := newCheck(o.Settings, o.Progress)
	log, faults, err := eventlog.Inspect(o.logOptions())
	if errors.Is(err, eventlog.ErrNoStore) {
		return c.finish(ctx, projections.Findings{})
	} else if err != nil {
		return CheckResult{}, fault.Explain(err)
	}
	defer log.Close()
	// A log that another node is writing would show faults that are not there.
	if err := log.Vacant(ctx); err != nil {
		return CheckResult{}, fault.Explain(err)
	}
	findings, err := c.stopped(ctx, log, faults)
	if err != nil {
		return CheckResult{}, fault.Explain(err)
	}
	if findings.Format == 0 && len(findings.Faults) == 0 {
		if findings.Archives, err = archivesInEntries(log); err != nil {
			return CheckResult{}, fault.Explain(err)
		}
	}
	return c.finish(ctx, findings)
}

// Check verifies the open store. Receiving and delivering go on; whatever deletes waits.
func (m *Maintainer) Check(ctx context.Context, caller access.Caller, _ access.None) (result CheckResult, err error) {
	err = m.Deleter.Exclusive(func() error {
		return m.Deleter.Maintain(func() error {
			c := newCheck(m.Settings.Current(), caller.Progress)
			findings, err := m.Store.Check(ctx, c.see)
			if err == nil {
				result, err = c.finish(ctx, findings)
			}
			return fault.Explain(err)
		})
	})
	return result, err
}

// check is what the engine knows of a sound store beyond its log, keys and
// projections: that nothing went without its archive, and that the archives open.
type check struct {
	project  *project.Settings
	progress access.ProgressFunc
	commits  int64
	// archived is the file that each message is in, until its deletion is seen.
	archived map[uint64]string
	// vouched is false in a compacted log, until the first archive: the event of one before it may be gone.
	vouched    bool
	unarchived []uint64
}

func newCheck(p *project.Settings, progress access.ProgressFunc) *check {
	return &check{project: p, progress: progress, archived: map[uint64]string{}}
}

func (c *check) stopped(ctx context.Context, log *eventlog.Log, opening []error) (projections.Findings, error) {
	findings, err := projections.CheckStopped(ctx, log, c.project.DataDir, c.see)
	for _, fault := range opening {
		if keys.IsLost(fault) {
			findings.Faults = slices.Insert(findings.Faults, 0, projections.Fault{
				Part: projections.PartKeys, Code: "key-lost", Err: fault,
			})
		} else {
			findings.Faults = append(findings.Faults, projections.Fault{Part: projections.PartLog, Code: "damaged", Err: fault})
			findings.StreamsDamaged = true
		}
	}
	return findings, err
}

func (c *check) see(commit *event.Commit) {
	c.commits++
	if c.commits%1024 == 0 {
		c.progress("checking the log", c.commits, 0)
	}
	c.vouched = c.vouched || commit.Seq == 1
	acts := false
	for _, e := range commit.Events {
		switch e := e.(type) {
		case *event.Archived:
			c.vouched = true
			for _, id := range e.IDs {
				c.archived[id] = e.File
			}
		case *event.Audited:
			// Entries that a restore adopted are in a commit that does nothing else.
			if acts {
				c.seeEntry(e.Line)
			}
		case *event.Deleted, *event.ContentDropped, *event.Checkpoint:
			acts = true
		}
	}
}

func (c *check) seeEntry(line []byte) {
	entry, err := audit.Parse(line) // the audit log's own check names a bad one
	if entry.Action == audit.Salvage && entry.Detail["lostRecords"].Text() != "" {
		c.unarchived, c.vouched = nil, false // the events may be among what it reports as lost
	}
	file := entry.Detail["archive"].Text()
	if err != nil || entry.Action != audit.RetentionDelete || file == "" {
		return
	}
	ids, _ := entry.Detail.IDs()
	for id := range ids.All() {
		if c.archived[id] != file && c.vouched {
			c.unarchived = append(c.unarchived, id)
		}
		delete(c.archived, id)
	}
}

var checkHints = map[string]string{
	"damaged":             "put back a good copy of the file, or restore a backup, or run `ebb salvage` to save what is whole",
	"unreadable":          "restore a backup, or run `ebb salvage` to save what is whole",
	"audit-altered":       "compare it with a forwarded copy; `ebb salvage` puts back an entry that is only missing",
	"projections-damaged": "run `ebb rebuild`; nothing is lost",
	"key-lost":            "put back the file in .ebb/data/keys, or restore a backup",
	"key-survives":        "an older key file was put back; run `ebb rebuild` to destroy again what the log still names",
}

func (c *check) problems(faults []projections.Fault) (problems []fault.Problem) {
	for _, f := range faults {
		p := fault.Problem{Part: f.Part, Code: f.Code, Message: f.Err.Error(), Hint: checkHints[f.Code]}
		if damage, ok := errors.AsType[*eventlog.DamageError](f.Err); ok && filepath.IsAbs(damage.Path) {
			p.File = project.Relative(c.project.Project, damage.Path)
			p.Message = damage.Cause
		}
		if f.Part == projections.PartKeys && f.Code == "damaged" {
			p.Hint = checkHints["key-lost"]
		}
		problems = append(problems, p)
	}
	return problems
}

func (c *check) finish(ctx context.Context, f projections.Findings) (CheckResult, error) {
	result := CheckResult{Commits: f.Commits, Messages: f.Messages, Entries: f.Entries, Problems: c.problems(f.Faults)}
	if len(c.unarchived) > 0 && !f.StreamsDamaged {
		result.Problems = append(result.Problems, fault.Problem{
			Part: "archives", Code: "unarchived", Hint: "`ebb audit --message ID` names the archive; look for them in it",
			Message: fmt.Sprintf("the log does not show messages %s archived before they were deleted",
				projections.Brief(audit.RangesOf(c.unarchived...))),
		})
	}
	c.progress("checking the archives", 0, 0)
	l := place.ListArchives(ctx, c.project, f.Archives)
	l.FindOldVersions(ctx, c.project)
	l.FindMisplaced(ctx, c.project)
	infos, err := archive.VerifyEach(ctx, l.Files, c.project.ArchiveKeys())
	if err != nil {
		return result, err
	}
	if f.StreamsDamaged {
		l.Missing = nil // the log may have lost their removal
	}
	result.Archives = len(infos)
	result.Problems = append(result.Problems, l.Problems(c.project)...)
	for _, info := range infos {
		if info.Err != nil {
			result.Problems = append(result.Problems, fault.Problem{
				Part: "archives", File: info.File, Code: "archive-damaged", Message: info.Err.Error(),
			})
		}
	}
	result.OK = len(result.Problems) == 0
	return result, nil
}
