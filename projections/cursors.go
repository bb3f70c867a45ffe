package projections

import (
	"encoding/hex"

	"ebb/eventlog/event"
)

// Cursor stands for one of a source's cursors, whose name may be an identifier. It starts with the channel and a slash.
func (t Tagger) Cursor(channel, name string) string {
	tag := t.Tag("file", channel, name)
	return channel + "/" + hex.EncodeToString(tag[:])
}

// Taken counts the messages that a channel's source has stored from a file, until the file is known to have gone.
func (s *Store) Taken(channel, identity string) int {
	tag := s.Tags.Cursor(channel, identity)
	return Look(s, func(state *event.Checkpoint) int { return state.Files[tag] })
}
