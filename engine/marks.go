package engine

import (
	"encoding/hex"
	"strings"

	"ebb/engine/connector"
	"ebb/eventlog/event"
	"ebb/projections"
)

// markPrefix starts the tags of this channel's files.
func (c *channel) markPrefix() string { return c.name + "/" }

// fileTag stands for a source file, whose name may be an identifier.
func (c *channel) fileTag(identity string) string {
	tag := c.e.store.Tags.Tag("file", c.name, identity)
	return c.markPrefix() + hex.EncodeToString(tag[:])
}

func (c *channel) marks(files []connector.FileMark) (events []event.Event) {
	for _, f := range files {
		events = append(events, &event.FileTaken{Identity: c.fileTag(f.Identity), Count: f.Taken})
	}
	return events
}

// Taken implements connector.Receiver.
func (c *channel) Taken(identity string) int {
	_ = c.e.store.Applied() // if the store has failed, so will the receipt that follows
	tag := c.fileTag(identity)
	return projections.Look(c.e.store, func(s *event.Checkpoint) int { return s.Files[tag] })
}

// Forget implements connector.Receiver.
func (c *channel) Forget(identities []string) error {
	gone := make([]connector.FileMark, len(identities))
	for i, identity := range identities {
		gone[i].Identity = identity
	}
	return c.e.log.Append(c.marks(gone)...)
}

// ForgetOthers implements connector.Receiver.
func (c *channel) ForgetOthers(identities []string) error {
	if err := c.e.store.Applied(); err != nil {
		return err
	}
	gone := map[string]bool{}
	for tag := range c.e.store.State().Files {
		if strings.HasPrefix(tag, c.markPrefix()) {
			gone[tag] = true
		}
	}
	for i := 0; i < len(identities) && len(gone) > 0; i++ {
		delete(gone, c.fileTag(identities[i]))
	}
	var events []event.Event
	for tag := range gone {
		events = append(events, &event.FileTaken{Identity: tag})
	}
	return c.e.log.Append(events...)
}
