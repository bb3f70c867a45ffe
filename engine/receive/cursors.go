package receive

import (
	"encoding/binary"
	"strings"

	"ebb/engine/connector"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/projections"
)

// cursorPrefix starts the tags of this channel's cursors.
func (box *Inbox) cursorPrefix() string { return box.name + "/" }

// cursorTag stands for a cursor, whose name may be an identifier.
func (box *Inbox) cursorTag(identity string) string { return box.Store.Tags.Cursor(box.name, identity) }

// cursorNote starts the name of the note that has a cursor's Value.
const cursorNote = "cursor/"

// addCursors puts cursors in a commit. One with a Value has no Count, and one with neither is forgotten.
func (box *Inbox) addCursors(tx eventlog.Tx, cursors []connector.Cursor) error {
	for _, c := range cursors {
		if c.Value == nil {
			tx.Add(&event.FileTaken{Identity: box.cursorTag(c.Name), Count: c.Count})
			continue
		}
		if err := projections.SetNote(tx, cursorNote+box.cursorTag(c.Name), c.Value); err != nil {
			return err
		}
	}
	return nil
}

// commitCursors is addCursors in a commit of its own.
func (box *Inbox) commitCursors(cursors []connector.Cursor) error {
	if len(cursors) == 0 {
		return nil
	}
	return box.Log.Commit(func(tx eventlog.Tx) error { return box.addCursors(tx, cursors) })
}

// Cursor implements connector.Receiver.
func (box *Inbox) Cursor(name string) (connector.Cursor, error) {
	tag := box.cursorTag(name)
	value, err := box.Store.Note(cursorNote + tag)
	return connector.Cursor{Name: name, Count: box.Store.Taken(box.name, name), Value: value}, err
}

// Fingerprint implements connector.Receiver.
func (box *Inbox) Fingerprint(text string) int {
	tag := box.Store.Tags.Tag("file-content", box.name, text)
	return max(1, int(binary.BigEndian.Uint64(tag[:])>>1))
}

// Forget implements connector.Receiver.
func (box *Inbox) Forget(identities []string) error {
	gone := make([]connector.Cursor, len(identities))
	for i, identity := range identities {
		gone[i].Name = identity
	}
	return box.commitCursors(gone)
}

// ForgetOthers implements connector.Receiver.
func (box *Inbox) ForgetOthers(identities []string) error {
	if err := box.Store.Applied(); err != nil {
		return err
	}
	gone := map[string]bool{}
	for tag := range box.Store.State().Files {
		if strings.HasPrefix(tag, box.cursorPrefix()) {
			gone[tag] = true
		}
	}
	for i := 0; i < len(identities) && len(gone) > 0; i++ {
		delete(gone, box.cursorTag(identities[i]))
	}
	var events []event.Event
	for tag := range gone {
		events = append(events, &event.FileTaken{Identity: tag})
	}
	return box.Log.Append(events...)
}
