package event

import "slices"

// TaggedSelector is a selector as an audit entry has it. A restore knows no more of the holds and purges that came
// after its backup.
type TaggedSelector struct {
	Message uint64 `msgpack:"m,omitempty"`
	Channel string `msgpack:"c,omitempty"`
	// Tags has an item for the tenant and for each term, with the audit tags of the value's forms joined by "|".
	Tags []string `msgpack:"t,omitempty"`
}

// LostPurge is an open purge whose selector is known only by tags. It began after a backup and was still open when the
// backup was restored, or it ended without a forgotten archive that has since come back.
type LostPurge struct {
	Selector TaggedSelector `msgpack:"s"`
	// Began has no selector.
	Began PurgeBegan `msgpack:"b"`
	// Channels is those that it searched, and Fields the names of those that it selected by.
	Fields   []string `msgpack:"f,omitempty"`
	Channels []string `msgpack:"c,omitempty"`
	// Resumable is set if only archives had yet to answer, and each value can be learnt from a message that has it.
	Resumable bool `msgpack:"r,omitempty"`
}

// PurgeReopened makes a LostPurge of the purge that ended with an audit entry.
type PurgeReopened struct {
	Entry uint64    `msgpack:"e"`
	Purge LostPurge `msgpack:"p"`
}

func (*PurgeReopened) kind() kind { return 61 }

func init() { register(&PurgeReopened{}) }

// Same reports whether two selectors ask for the same, in whatever order.
func (s TaggedSelector) Same(o TaggedSelector) bool {
	sameTags := slices.Equal(slices.Sorted(slices.Values(s.Tags)), slices.Sorted(slices.Values(o.Tags)))
	return sameTags && s.Channel == o.Channel && s.Message == o.Message
}
