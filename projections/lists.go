package projections

import (
	"bytes"
	"errors"
	"maps"
	"path"
	"slices"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/event"
)

// The lists of event.Lists share a bucket. A key starts with its list's letter.
const (
	archiveList = 'a' // the last part of the file's name
	receiptList = 'r' // id
	dayList     = 'd' // channel 0 | destination 0 | day
	keptList    = 'k' // id
)

// inventoryFormat is the first format whose log says when an archive is removed.
const inventoryFormat = 2

// listEdits is one batch's changes to the lists.
type listEdits struct {
	// cleared is set if a checkpoint replaced all that the file has.
	cleared bool
	// values has nil for a key that is removed.
	values map[string][]byte
	// days is what the batch adds to the daily counts.
	days map[dayKey]*event.Day
}

func archiveKey(file string) string { return string(archiveList) + path.Base(file) }

func numberKey(list byte, id uint64) string { return string(numberTerm(list, id)) }

func (l *listEdits) set(key string, value []byte) {
	if l.values == nil {
		l.values = map[string][]byte{}
	}
	l.values[key] = value
}

func putListed[T any](a *applier, key string, item *T) {
	value, err := encodeValue(item)
	a.fail(err)
	a.open.lists.set(key, value)
}

// applyInventory reports whether an event is one of the inventory's.
func (a *applier) applyInventory(e event.Event) bool {
	switch e := e.(type) {
	case *event.Migrated:
		a.state.Format = e.Format
	case *event.ArchiveListed:
		putListed(a, archiveKey(e.File), e)
	case *event.ArchiveRemoved:
		a.open.lists.set(archiveKey(e.File), nil)
	case *event.IDsTaken:
		a.state.NextID = max(a.state.NextID, e.First+uint64(e.Count))
		for i := range uint64(e.Count) {
			a.queueErasure(e.First+i, true)
		}
	case *event.PlaceListed:
		a.state.Places[e.Key()] = *e
	case *event.PlaceRemoved:
		delete(a.state.Places, e.Key)
	case *event.BackedUp:
		sum, known := a.state.Backups[e.KeyID]
		if !known {
			sum.First = e.At
		}
		a.state.Backups[e.KeyID] = event.Backups{Count: sum.Count + 1, First: min(sum.First, e.At), Last: max(sum.Last, e.At)}
	case *event.ReceiptIssued:
		putListed(a, numberKey(receiptList, e.ID), e)
	case *event.EntryKept:
		putListed(a, numberKey(keptList, e.ID), e)
	default:
		return false
	}
	return true
}

// listArchived puts a new archive on the inventory. Those of format 1 are left to its migration,
// which learns from the audit log which of them are gone.
func (a *applier) listArchived(e *event.Archived) {
	if a.state.Format < inventoryFormat {
		return
	}
	listed := &event.ArchiveListed{File: e.File, Channel: e.Channel}
	if len(e.IDs) > 0 {
		listed.First = slices.Min(e.IDs)
	}
	a.applyInventory(listed)
}

// replaceLists takes the lists out of the checkpoint that has just become the state, if it has them.
func (a *applier) replaceLists() {
	lists := a.state.Lists
	if lists == nil {
		return
	}
	a.state.Lists = nil
	a.open.lists = listEdits{cleared: true}
	for i := range lists.Archives {
		a.applyInventory(&lists.Archives[i])
	}
	for i := range lists.Receipts {
		a.applyInventory(&lists.Receipts[i])
	}
	for i := range lists.Kept {
		a.applyInventory(&lists.Kept[i])
	}
	for _, d := range lists.Days {
		a.open.lists.day(d.Channel, d.Destination, d.Number*event.DayMillis).Add(&d)
	}
}

func (l *listEdits) write(tx *bolt.Tx) (err error) {
	if l.cleared {
		if err := tx.DeleteBucket(listBucket); err != nil {
			return err
		}
		if _, err := tx.CreateBucket(listBucket); err != nil {
			return err
		}
	}
	bucket := tx.Bucket(listBucket)
	for _, key := range slices.Sorted(maps.Keys(l.values)) {
		if value := l.values[key]; value == nil {
			err = errors.Join(err, bucket.Delete([]byte(key)))
		} else {
			err = errors.Join(err, bucket.Put([]byte(key), value))
		}
	}
	return errors.Join(err, l.writeDays(bucket))
}

// readList returns, in order, the flushed items whose keys start with prefix.
func readList[T any](s *Store, prefix string) (items []T, err error) {
	err = s.view(func(tx *bolt.Tx) error {
		items = nil
		c := tx.Bucket(listBucket).Cursor()
		for k, v := c.Seek([]byte(prefix)); bytes.HasPrefix(k, []byte(prefix)); k, v = c.Next() {
			var item T
			if err := getValue(v, &item); err != nil {
				return err
			}
			items = append(items, item)
		}
		return nil
	})
	return items, err
}

func currentList[T any](s *Store, prefix string) ([]T, error) {
	if err := s.Flushed(); err != nil {
		return nil, err
	}
	return readList[T](s, prefix)
}

// Archives returns the inventory's archives, oldest first.
func (s *Store) Archives() ([]event.ArchiveListed, error) {
	return currentList[event.ArchiveListed](s, string(archiveList))
}

// Receipts returns the stored receipts, oldest first.
func (s *Store) Receipts() ([]event.ReceiptIssued, error) {
	return currentList[event.ReceiptIssued](s, string(receiptList))
}

// Receipt returns one stored receipt, or nil.
func (s *Store) Receipt(id uint64) ([]byte, error) {
	found, err := currentList[event.ReceiptIssued](s, numberKey(receiptList, id))
	if len(found) == 0 {
		return nil, err
	}
	return found[0].JSON, err
}

// KeptEntries returns the audit entries that outlived the audit period, oldest first.
func (s *Store) KeptEntries() ([]event.EntryKept, error) {
	return currentList[event.EntryKept](s, string(keptList))
}

// Checkpoint returns the state with its lists: all that a log must hold before its start can be cut off.
func (s *Store) Checkpoint() (event.Checkpoint, error) {
	if err := s.Flushed(); err != nil {
		return event.Checkpoint{}, err
	}
	state := s.State()
	lists, err := s.flushedLists()
	state.Lists = lists
	return state, err
}

func (s *Store) flushedLists() (*event.Lists, error) {
	archives, archivesErr := readList[event.ArchiveListed](s, string(archiveList))
	receipts, receiptsErr := readList[event.ReceiptIssued](s, string(receiptList))
	kept, keptErr := readList[event.EntryKept](s, string(keptList))
	days, daysErr := readList[event.Day](s, string(dayList))
	lists := &event.Lists{Archives: archives, Receipts: receipts, Kept: kept, Days: days}
	return lists, errors.Join(archivesErr, receiptsErr, keptErr, daysErr)
}
