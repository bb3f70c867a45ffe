package projections

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/backend"
	"ebb/eventlog/bulk"
	"ebb/eventlog/event"
)

// The parts of a store that a Fault can be in.
const (
	PartLog         = "log"
	PartAudit       = "audit"
	PartKeys        = "keys"
	PartProjections = "projections"
)

// A Fault is one thing that is not as it should be.
type Fault struct {
	Part, Code string
	Err        error
}

// Findings is what a check read, and what is wrong with it.
type Findings struct {
	Commits, Messages, Entries int
	Faults                     []Fault
	// Archives is the inventory's, as a replay of the log gives them.
	Archives []event.ArchiveListed
	// Format is what the log says of itself, or 0 for format 1.
	Format int
	// StreamsDamaged is set when EVENTS or AUDIT has a fault that a salvage can mend.
	StreamsDamaged bool
}

// checker holds a stored file against a replay of the log.
type checker struct {
	Findings
	log *eventlog.Log
	// stored is a copy of the file, or nil if there is none that opens.
	stored, replayed *scratch
	// wrongIndexes waits for the check of the stored file's indexes.
	wrongIndexes func() ([]string, error)
	// pendingErasure is the keys whose destruction is owed and not yet overdue.
	pendingErasure keySet

	verifier     *audit.Verifier
	relayed      uint64 // the last entry in AUDIT
	auditDamaged bool
	logDamaged   bool
	disagreeing  audit.Ranges
}

// Check verifies the log, the keys and the file as they are now, while commits
// go on, and gives each commit to each. Nothing may truncate the log meanwhile.
func (s *Store) Check(ctx context.Context, each func(*event.Commit)) (Findings, error) {
	// What keeps this from flushing shows below, as a file that is behind or damaged.
	_ = s.FlushedAll()
	defer s.HoldErasure()()
	relayed, err := s.log.Relayed()
	if err != nil {
		return Findings{}, err
	}
	c := &checker{log: s.log}
	through := s.log.Landed()
	files, err := s.log.Keys.Files()
	if err != nil {
		return Findings{}, err
	}
	s.log.Keys.Reload(files) // to check what is stored, not what is remembered
	c.stored, err = newScratch(s.log, func(w io.Writer) error {
		return s.viewOnce(func(tx *bolt.Tx) error {
			if info, err := os.Stat(s.path); err != nil || info.Size() < tx.Size() {
				return fmt.Errorf("%w: the file is gone or cut short", errDamaged)
			}
			_, err := tx.WriteTo(w)
			return err
		})
	})
	if err == nil {
		through = c.stored.cursor.Position.Seq
	}
	return c.run(ctx, err, through, relayed, each)
}

// CheckStopped is Check for a log from eventlog.Inspect. It only ever copies the file.
func CheckStopped(ctx context.Context, log *eventlog.Log, dir string, each func(*event.Commit)) (Findings, error) {
	c := &checker{log: log}
	var err error
	if c.stored, err = copyOfFile(log, filepath.Join(dir, FileName)); isAbsent(err) {
		err = nil // they are disposable
	}
	return c.run(ctx, err, eventlog.ToTheEnd, eventlog.ToTheEnd, each)
}

func (c *checker) fault(part, code string, err error) {
	c.Faults = append(c.Faults, Fault{part, code, err})
}

// stale notes damage in the stored file, and passes on any other error.
func (c *checker) stale(err error) error {
	if !errors.Is(err, errDamaged) {
		return err
	}
	c.fault(PartProjections, "projections-damaged", err)
	c.stored.close()
	c.stored = nil
	return nil
}

func (c *checker) run(
	ctx context.Context, openErr error, through, relayed uint64, each func(*event.Commit),
) (_ Findings, err error) {
	defer func() { c.stored.close(); c.replayed.close() }()
	defer bulk.Headroom(replayHeadroom)()
	if err := c.stale(openErr); err != nil {
		return Findings{}, err
	}
	if c.stored != nil {
		if err := c.stale(c.stored.readable()); err != nil {
			return Findings{}, err
		}
	}
	if c.log.Root.Signing == nil {
		// Without the root keys, only the frames and the chain can be checked.
		_, _, err := c.log.CheckCommits(through, c.logFault, func(*event.Commit) error { c.Commits++; return ctx.Err() })
		err = errors.Join(err, c.log.CheckEntries(relayed, c.auditFault, func([]byte) error { return ctx.Err() }))
		return c.Findings, err
	}
	if c.replayed, err = newScratch(c.log, nil); err != nil {
		return Findings{}, err
	}
	c.replayed.countsOnly = true
	if stored := c.stored; stored != nil {
		ctx, cancel := context.WithCancel(ctx)
		c.wrongIndexes = sync.OnceValues(func() ([]string, error) { return stored.wrongIndexes(ctx) })
		var checking sync.WaitGroup
		checking.Go(func() { _, _ = c.wrongIndexes() }) // compare reads the result
		defer checking.Wait()
		defer cancel()
	}
	c.pendingErasure = keySet{}
	c.verifier = audit.NewVerifier(c.log.Root.Signing.Public().(ed25519.PublicKey), audit.VerifyOptions{})
	if err := c.readAudit(ctx, relayed); err != nil {
		return Findings{}, err
	}
	if err := c.readEvents(ctx, through, each); err != nil {
		return Findings{}, err
	}
	c.finishAudit()
	c.Format = c.replayed.state.Format
	if c.Archives, err = readList[event.ArchiveListed](c.replayed.Store, string(archiveList)); err != nil {
		return Findings{}, err
	}
	err = c.checkKeys(ctx)
	return c.Findings, err
}

func (c *checker) logFault(err error) {
	c.logDamaged, c.StreamsDamaged = true, true
	c.fault(PartLog, "damaged", err)
}

func (c *checker) auditFault(err error) {
	c.auditDamaged, c.StreamsDamaged = true, true
	c.fault(PartAudit, "damaged", err)
}

func (c *checker) readAudit(ctx context.Context, through uint64) error {
	err := c.log.CheckEntries(through, c.auditFault, func(line []byte) error {
		c.verifier.Add(line)
		c.relayed = max(c.relayed, audit.LineID(line))
		err := c.replayed.feed(func() error { return c.replayed.applyEntry(bytes.Clone(line)) })
		if _, unreadable := errors.AsType[*eventlog.DamageError](err); unreadable {
			c.auditDamaged, err = true, nil // the verifier names it
		}
		return errors.Join(err, ctx.Err())
	})
	return errors.Join(err, c.replayed.flush())
}

func (c *checker) readEvents(ctx context.Context, through uint64, each func(*event.Commit)) error {
	var cursor event.Position
	if c.stored != nil {
		cursor = c.stored.cursor.Position
		if err := c.stored.addPendingErasures(c.pendingErasure); err != nil {
			return err
		}
	}
	met := cursor.Seq == 0
	first, last, err := c.readCommits(through, func(commit *event.Commit) error {
		c.Commits++
		each(commit)
		err := errors.Join(ctx.Err(), c.compareEntries(commit), c.replayed.take(commit))
		if err != nil || commit.End.Seq != cursor.Seq {
			return err
		}
		met = true
		if commit.End != cursor && !c.logDamaged {
			c.logFault(backend.DamagedLog("record %d is not the one that the projections read", cursor.Seq))
		}
		return c.compare()
	})
	if err := errors.Join(err, c.replayed.flush()); err != nil {
		return err
	}
	missing := func(from, to uint64) {
		c.logFault(backend.DamagedLog("records %d to %d are missing", from, to))
	}
	if floor := max(c.replayed.state.Floor, 1); first > floor {
		missing(floor, first-1)
	}
	if !met && last < cursor.Seq && !c.logDamaged {
		missing(last+1, cursor.Seq)
	}
	return c.replayed.addPendingErasures(c.pendingErasure)
}

// readCommits is the log's CheckCommits, with the reading and decoding on another goroutine.
func (c *checker) readCommits(through uint64, each func(*event.Commit) error) (first, last uint64, err error) {
	type found struct {
		commit *event.Commit
		fault  error
	}
	ahead := make(chan found, 8)
	var stopped atomic.Bool
	var readErr error
	go func() {
		defer close(ahead)
		report := func(fault error) { ahead <- found{fault: fault} }
		first, last, readErr = c.log.CheckCommits(through, report, func(commit *event.Commit) error {
			if stopped.Load() {
				return eventlog.ErrStop
			}
			ahead <- found{commit: commit}
			return nil
		})
	}()
	for f := range ahead {
		switch {
		case err != nil:
			stopped.Store(true)
		case f.fault != nil:
			c.logFault(f.fault)
		default:
			err = each(f.commit)
		}
	}
	return first, last, cmp.Or(err, readErr)
}

// compareEntries holds a commit's entries against AUDIT, and verifies those that are not there yet.
func (c *checker) compareEntries(commit *event.Commit) error {
	for _, e := range commit.Events {
		audited, ok := e.(*event.Audited)
		if !ok {
			continue
		}
		id := audit.LineID(audited.Line)
		if id > c.relayed {
			c.verifier.Add(audited.Line)
			continue
		}
		lines, err := c.replayed.AuditLines(id-1, 1)
		if err != nil {
			return err
		}
		if len(lines) == 1 && audit.LineID(lines[0]) == id && !bytes.Equal(lines[0], audited.Line) {
			c.disagreeing.Add(id)
		}
	}
	return nil
}

func (c *checker) finishAudit() {
	report, err := c.verifier.Finish()
	c.Entries = report.Entries
	if err != nil && !errors.Is(err, audit.ErrEmpty) {
		c.fault(PartAudit, "audit-altered", err)
		// A salvage finds a missing entry elsewhere, if it can be found.
		if fault, ok := errors.AsType[*audit.Fault](err); ok && fault.Kind == audit.Removed {
			c.StreamsDamaged = true
		}
	}
	if len(c.disagreeing) > 0 {
		c.fault(PartAudit, "audit-altered", fmt.Errorf("AUDIT and EVENTS disagree on entries %s", Brief(c.disagreeing)))
	}
}

// Brief writes ids for a person, and no more than a line of them.
func Brief(ids audit.Ranges) string {
	const most = 12
	if len(ids) <= most {
		return ids.String()
	}
	return fmt.Sprintf("%s and %d more", ids[:most], ids[most:].Count())
}
