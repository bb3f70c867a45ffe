package eventlog

import (
	"crypto/sha256"
	"errors"
	"os"

	"github.com/gofrs/flock"

	"ebb/eventlog/backend"
	"ebb/eventlog/embedded"
	"ebb/eventlog/event"
)

// ErrNoStore means that a data folder has never held a log.
var ErrNoStore = errors.New("there is no store in the data folder")

// Inspect locks a data folder and opens it to be read, however damaged it is.
// It changes nothing and starts no server. A fault in the format file or the
// root keys comes back as faults; after the second, Root is not set.
func Inspect(options Options) (l *Log, faults []error, err error) {
	if options.Cluster != nil {
		// The store is on the cluster, whatever the folder holds, and a node changes none of it before Follow.
		l, err = Open(options)
		return l, nil, err
	}
	f := &folder{dir: options.Dir}
	_, err = ReadFormat(f.dir)
	if damage, ok := errors.AsType[*DamageError](err); ok {
		faults = append(faults, damage)
	} else if err != nil {
		return nil, nil, err
	}
	if err := f.belongs(options.Cluster); err != nil {
		return nil, nil, err
	}
	if !f.has(embedded.KeysDir) && !f.has(embedded.LogDir) {
		return nil, nil, ErrNoStore
	}
	// With no lock file there is no process to keep out of, and none is made.
	if err := f.tryLock(flock.SetFlag(os.O_RDONLY)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, nil, err
	}
	store, err := embedded.Inspect(f.dir, options.Ring, options.Log)
	if err != nil {
		f.unlock()
		return nil, nil, err
	}
	l = newLog(options, f, store)
	if l.Root, err = l.Keys.Root(false); err != nil {
		faults = append(faults, err)
	}
	return l, faults, nil
}

// ToTheEnd stands for a stream's last record, in a log that nothing is writing to.
const ToTheEnd = ^uint64(0)

// CheckCommits reads EVENTS up to a record. It gives each whole commit to each,
// and every fault in the frames and in the chain to report. It returns the
// first and the last whole record.
func (l *Log) CheckCommits(
	through uint64, report func(error), each func(*event.Commit) error,
) (first, last uint64, err error) {
	if damage := l.backend.Fault(); damage != nil {
		report(damage)
	}
	var parts assembler
	var end event.Position
	err = l.scanTolerant(backend.Events, through, report, func(seq uint64, record []byte) error {
		if first == 0 {
			first = seq
		} else if seq != end.Seq+1 {
			parts = assembler{}
		} else if damage := checkLink(end, record); damage != nil {
			report(damage)
		}
		end = event.Position{Seq: seq, Hash: sha256.Sum256(record)}
		switch commit, err := parts.add(end, record); {
		case errors.Is(err, event.ErrNewer):
			return err
		case err != nil:
			report(err)
		case commit != nil:
			return each(commit)
		}
		return nil
	})
	return first, end.Seq, err
}

// CheckEntries is CheckCommits for the frames of AUDIT. A line is valid during the call.
func (l *Log) CheckEntries(through uint64, report func(error), each func(line []byte) error) error {
	return l.scanTolerant(backend.Audit, through, report, func(_ uint64, line []byte) error { return each(line) })
}

// scanTolerant gives every whole record up to through. What lies beyond may be half written.
func (l *Log) scanTolerant(stream string, through uint64, report func(error), each backend.RecordFunc) error {
	if through == 0 {
		return nil
	}
	var last uint64
	err := l.backend.ScanTolerant(stream, report, func(seq uint64, data []byte) error {
		if seq > through {
			return ErrStop
		}
		last = seq
		if err := each(seq, data); err != nil || seq < through {
			return err
		}
		return ErrStop
	})
	if err == nil && through != ToTheEnd {
		report(backend.DamagedLog("%s ends at record %d, but record %d was written", stream, last, through))
	}
	return backend.IgnoreStop(err)
}
