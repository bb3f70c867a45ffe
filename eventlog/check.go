package eventlog

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/gofrs/flock"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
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
	if !f.holdsStore() {
		return nil, nil, ErrNoStore
	}
	// With no lock file there is no process to keep out of, and none is made.
	f.lock = flock.New(f.path(lockFile), flock.SetFlag(os.O_RDONLY))
	if ok, err := f.lock.TryLock(); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, nil, err
	} else if err == nil && !ok {
		return nil, nil, ErrLocked
	}
	if text, err := os.ReadFile(f.path(stoppedFile)); err == nil && json.Unmarshal(text, &f.stop) != nil {
		f.stop = nil
	}
	l = &Log{options: options, folder: f}
	l.streams = newEmbedded(f.path(logDir), options.Log)
	if l.Keys, err = keys.Open(keys.Folder(f.path(keysDir)), options.Ring); err != nil {
		f.unlock()
		return nil, nil, err
	}
	if l.Root, err = l.Keys.Root(false); err != nil {
		faults = append(faults, err)
	}
	return l, faults, nil
}

func (f *folder) holdsStore() bool {
	return slices.ContainsFunc([]string{keysDir, logDir, clusterFile}, func(name string) bool {
		_, err := os.Stat(f.path(name))
		return err == nil
	})
}

// ToTheEnd stands for a stream's last record, in a log that nothing is writing to.
const ToTheEnd = ^uint64(0)

// CheckCommits reads EVENTS up to a record. It gives each whole commit to each,
// and every fault in the frames and in the chain to report. It returns the
// first and the last whole record.
func (l *Log) CheckCommits(through uint64, report func(error), each func(*event.Commit) error) (first, last uint64, err error) {
	if local, ok := l.streams.(*embedded); ok {
		if damage := local.unfit(l.folder); damage != nil {
			report(damage)
		}
	}
	var parts assembler
	var end event.Position
	err = l.sift(eventStream, through, report, func(seq uint64, record []byte) error {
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

// checkLink checks that a record is chained to the one before it.
func checkLink(before event.Position, record []byte) error {
	if len(record) >= headerSize && [sha256.Size]byte(record[2:]) != before.Hash {
		return damagedLog("record %d is not the one that record %d was chained to", before.Seq, before.Seq+1)
	}
	return nil
}

// CheckEntries is CheckCommits for the frames of AUDIT. A line is valid during the call.
func (l *Log) CheckEntries(through uint64, report func(error), each func(line []byte) error) error {
	return l.sift(auditStream, through, report, func(_ uint64, line []byte) error { return each(line) })
}

// sift gives every whole record up to through. What lies beyond may be half written.
func (l *Log) sift(stream string, through uint64, report func(error), each func(seq uint64, data []byte) error) (err error) {
	if through == 0 {
		return nil
	}
	var last uint64
	record := func(seq uint64, data []byte) error {
		if seq > through {
			return ErrStop
		}
		last = seq
		if err := each(seq, data); err != nil || seq < through {
			return err
		}
		return ErrStop
	}
	local, ok := l.streams.(*embedded)
	if !ok {
		// A cluster's servers check their own files.
		err = l.streams.scan(stream, 0, record)
	} else {
		b := local.blocks[stream]
		err = b.sift(sieve{
			record: record,
			damage: func(damage *DamageError) error { report(damage); return nil },
			torn:   func(int, []byte) error { return nil }, // a fault only if something vouches for more
		})
		if damage := b.checkEnd(l.folder.stop, last); err == nil && damage != nil {
			report(damage)
			return nil
		}
	}
	if errors.Is(err, ErrStop) {
		return nil
	}
	if err == nil && through != ToTheEnd {
		report(damagedLog("%s ends at record %d, but record %d was written", stream, last, through))
	}
	return err
}
