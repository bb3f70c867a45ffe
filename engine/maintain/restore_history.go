package maintain

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"maps"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/forward"
	"ebb/engine/purge"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/retention"
)

// adoptBytes is about how much of an export goes into one commit.
const adoptBytes = 2 << 20

// historyAfterBackup is what an audit export says happened after a backup.
type historyAfterBackup struct {
	// The messages that were purged, deleted on request, deleted by a clock, and emptied.
	purged, requested, expired, dropped audit.Ranges
	// unarchived is those of expired and dropped that went to no archive, where a later purge would have found them.
	unarchived audit.Ranges
	// lastUnarchived has, by channel, the highest id of which no copy was left.
	lastUnarchived map[string]uint64
	// purgedRecords has the tag of each record that was purged, with an id that none of its purged versions is above.
	purgedRecords map[string]uint64
	open          openPurges
	// selections are the purges and deletions that named more than ids.
	selections []selection
	// holds has the entry of each hold that was placed and still stands.
	holds    map[uint64]audit.Entry
	released []uint64
	// heldRecords has the tag of each record whose hold field was set, and not cleared again.
	heldRecords map[string]bool
	// tenants is the closings and reopenings, in order.
	tenants   []event.Event
	inventory inventoryFromEntries
	// receipts is those that the purges issued, and unknown the times that a restore without erasures passed over.
	receipts event.LostReceipts
	unknown  []event.LostReceipts

	// last is the newest entry, and is zero if nothing is known of the time after the backup.
	last                   audit.Entry
	highestID, highestHold uint64
}

func newHistory() *historyAfterBackup {
	return &historyAfterBackup{
		holds: map[uint64]audit.Entry{}, heldRecords: map[string]bool{}, lastUnarchived: map[string]uint64{},
		purgedRecords: map[string]uint64{}, open: newOpenPurges(),
	}
}

// selection is the selector of a purge or a deletion, as its entry has it.
type selection struct {
	event.TaggedSelector
	reason deletion.Reason
	before uint64

	// entry is the id of a purge's own. It searched some channels by some fields, which earlier releases did not record.
	entry            uint64
	channels, fields []string
	// lastUnarchived is that of the history, as it was at the purge.
	lastUnarchived map[string]uint64
}

// historyReader adds the entries that are newer than a backup to the restored
// log, so that no entry is lost and no entry's id is given twice.
type historyReader struct {
	*historyAfterBackup
	restoration *eventlog.Restoration
	verifier    *audit.Verifier
	head        audit.Head
	// unadopted is the lines that follow the log's last, and size their bytes.
	unadopted [][]byte
	size      int
}

func refuseExport(format string, args ...any) error {
	return fault.Errorf(fault.Refused, "bad-erasures", "the audit export "+format, args...).WithHint(
		"give --erasures the whole output of `ebb audit export` from after the backup, or a forwarded file's rotated parts joined " +
			"oldest first; if there is neither, give --without-erasures; nothing was restored")
}

// readHistory verifies an export under the backup's own key. It goes on in a forwarded file, if that continues the export.
func readHistory(
	ctx context.Context, r *eventlog.Restoration, export io.Reader, forwarded forwardedFile,
) (*historyAfterBackup, error) {
	h := &historyReader{
		historyAfterBackup: newHistory(), restoration: r, head: r.Audit,
		verifier: audit.NewVerifier(r.Root.Signing.Public().(ed25519.PublicKey),
			audit.VerifyOptions{AllowRepeats: true, MayStartAt: r.Audit.ID + 1}),
	}
	if err := h.read(ctx, export, true); err != nil {
		return nil, err
	}
	if err := h.check(); err != nil {
		return nil, err
	}
	if audit.LineID(forwarded.last) > h.head.ID {
		rest, err := forward.OpenWhole(forwarded.path)
		if err != nil {
			return nil, err
		}
		defer rest.Close()
		if err := cmp.Or(h.read(ctx, rest, false), h.check()); err != nil {
			return nil, err
		}
	}
	for _, ids := range []*audit.Ranges{&h.purged, &h.requested, &h.expired, &h.dropped, &h.unarchived} {
		*ids = audit.Merge(*ids)
	}
	return h.historyAfterBackup, h.adopt()
}

// read takes the lines that follow the head. With verifyAll, every other line must belong to the same log.
func (h *historyReader) read(ctx context.Context, from io.Reader, verifyAll bool) error {
	lines := bufio.NewScanner(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), audit.MaxLine)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		var entry audit.Entry
		if id := audit.LineID(line); id == h.head.ID || id == h.head.ID+1 {
			entry, _ = audit.Parse(line) // if it does not parse, the head stays behind, which check refuses
		}
		follows := entry.ID == h.head.ID+1 && entry.Prev == h.head.Hash
		if verifyAll || follows {
			h.verifier.Add(line)
		}
		if follows || entry.ID != 0 && entry.Head() == h.head {
			h.last = entry
		}
		if !follows {
			continue
		}
		h.note(entry)
		h.head = entry.Head()
		h.unadopted = append(h.unadopted, bytes.Clone(line))
		h.size += len(line)
		if h.size > adoptBytes {
			if err := errors.Join(ctx.Err(), h.adopt()); err != nil {
				return err
			}
		}
	}
	if err := lines.Err(); err != nil {
		return refuseExport("cannot be read: %v", err)
	}
	return nil
}

func (h *historyReader) adopt() error {
	lines := h.unadopted
	h.unadopted, h.size = nil, 0
	if len(lines) == 0 {
		return nil
	}
	return h.restoration.Adopt(lines)
}

func (h *historyReader) check() error {
	backup := h.restoration.Audit.ID
	switch report, err := h.verifier.Finish(); {
	case err != nil:
		return refuseExport("does not verify: %v", err)
	case report.Head.ID < backup:
		return refuseExport("is older than the backup: it ends at entry %d, and the backup at entry %d", report.Head.ID, backup)
	case report.First > backup+1:
		return refuseExport("starts at entry %d, and the backup ends at entry %d, so a purge between them would be missed",
			report.First, backup)
	case report.Head != h.head:
		return refuseExport("does not go on from the backup's last entry, %d", backup)
	}
	return nil
}

// note takes in an entry that is not yet verified, so it does nothing whose cost the entry could choose.
func (s *historyAfterBackup) note(e audit.Entry) {
	s.inventory.note(e)
	s.open.note(e)
	ids, _ := e.Detail.IDs() // one that does not parse does not verify
	before := uint64(e.Detail["before"].Int())
	hold := uint64(e.Detail["hold"].Int())
	switch reason := deletion.Reason(e.Detail["reason"].Text()); {
	case e.Action == audit.Purge && before > 0:
		s.selections = append(s.selections, selection{
			TaggedSelector: auditlog.SelectorOf(e), reason: deletion.ByPurge, before: before, entry: e.ID,
			channels: e.Detail[purge.KeyChannels].List(), fields: e.Detail[purge.KeyFields].List(),
			lastUnarchived: maps.Clone(s.lastUnarchived),
		})
		s.highestID = max(s.highestID, before-1)
		s.noteReceipt(e)
	case e.Outcome != audit.OK:
	case e.Action == audit.Delete && len(e.Detail.Tags()) > 0:
		key := event.TaggedSelector{Channel: e.Channel, Tags: e.Detail.Tags()}
		s.selections = append(s.selections, selection{TaggedSelector: key, reason: deletion.ByRequest, before: ^uint64(0)})
	case e.Action == audit.Restore || e.Action == audit.Salvage:
		s.highestID = max(s.highestID, uint64(max(e.Detail["nextId"].Int(), 1))-1)
		backedUp, err := time.Parse(time.RFC3339, e.Detail["created"].Text())
		if e.Action == audit.Restore && !e.Detail["erasures"].Bool() && err == nil {
			s.unknown = append(s.unknown, event.LostReceipts{From: backedUp.UnixMilli(), To: e.At.UnixMilli()})
		}
	case e.Action == audit.Hold && hold > 0:
		if !e.Detail["again"].Bool() {
			s.holds[hold] = e
		}
		s.highestHold = max(s.highestHold, hold)
	case e.Action == audit.Release && hold > 0:
		s.released = append(s.released, hold)
		delete(s.holds, hold)
	case e.Action == audit.Hold || e.Action == audit.Release:
		for _, tag := range e.Detail[auditlog.KeyRecords].List() {
			s.heldRecords[tag] = e.Action == audit.Hold
		}
	case e.Action == audit.TenantClose:
		s.tenants = append(s.tenants, &event.TenantClosed{Tag: cmp.Or(e.Detail.Tags()...), At: e.At.UnixMilli(), Actor: e.Actor})
	case e.Action == audit.TenantReopen:
		s.tenants = append(s.tenants, &event.TenantReopened{Tag: cmp.Or(e.Detail.Tags()...)})
	case e.Action == audit.ContentDrop:
		s.dropped = append(s.dropped, ids...)
		s.noteUnarchived(e, ids)
	case e.Action == audit.ArchiveDelete && reason == deletion.ByPurge:
		s.purged = append(s.purged, ids...)
	case e.Action == audit.ArchiveDelete:
		s.noteUnarchived(e, ids)
	case e.Action != audit.RetentionDelete:
	case e.Detail["step"].Text() == string(retention.DropContent):
		s.dropped = append(s.dropped, ids...)
		s.noteUnarchived(e, ids)
	case reason == deletion.ByPurge:
		s.purged = append(s.purged, ids...)
		for _, tag := range e.Detail[auditlog.KeyRecords].List() {
			s.purgedRecords[tag] = max(s.purgedRecords[tag], lastOf(ids))
		}
	case reason == deletion.ByRequest:
		s.requested = append(s.requested, ids...)
	default:
		s.expired = append(s.expired, ids...)
		s.noteUnarchived(e, ids)
	}
}

func (s *historyAfterBackup) noteUnarchived(deleted audit.Entry, ids audit.Ranges) {
	if deleted.Detail["archive"].Text() == "" {
		s.unarchived = append(s.unarchived, ids...)
		s.lastUnarchived[deleted.Channel] = max(s.lastUnarchived[deleted.Channel], lastOf(ids))
	}
}

func lastOf(ids audit.Ranges) uint64 {
	if len(ids) == 0 {
		return 0
	}
	return ids[len(ids)-1].Last
}

func (s *historyAfterBackup) noteReceipt(e audit.Entry) {
	complete, issued := e.Detail["complete"]
	if !issued {
		return
	}
	s.receipts.IDs = append(s.receipts.IDs, e.ID)
	s.receipts.To = e.At.UnixMilli()
	if !complete.Bool() {
		s.receipts.Incomplete = append(s.receipts.Incomplete, e.ID)
	}
}
