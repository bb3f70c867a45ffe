package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"ebb/engine/format/formats"
)

// Source is where a channel's messages come from. Two are the same if reflect.DeepEqual says so.
type Source struct {
	Kind string // its key, such as mllp
	SourceTraits
	Settings SourceSettings // of a type that its kind owns
}

// SourceSettings is what a kind of source has read. It holds no function, so that it can be compared.
type SourceSettings interface{ Traits() SourceTraits }

// SourceTraits is all that the engine may know of a kind's settings.
type SourceTraits struct {
	Where   string   // an address or a folder, fit to show: never a secret
	Listens Endpoint // the address that it binds; its Port is 0 if it binds none
	Folder  string   // the local folder that it reads, or ""
	Polls   bool     // messages wait for it, so it can be drained
	// NeedsContent is set if it cannot hand back a message that did not go through, so that the channel must store it.
	NeedsContent bool
	Reply        string // the destination whose answer the sender gets, or ""
}

// String describes the source, as in "mllp 127.0.0.1:2575". It is "" for nil.
func (s *Source) String() string {
	if s == nil {
		return ""
	}
	return s.Kind + " " + s.Where
}

// Destination is where a channel's messages go. Two are the same if reflect.DeepEqual says so.
type Destination struct {
	Name string
	Kind string // its key, such as mllp
	DestinationTraits
	Settings DestinationSettings // of a type that its kind owns

	Retry        Retry
	MaxAttempts  int    // 0: without end
	MaxRejects   int    // likewise
	HoldOnReject bool   // `onReject: hold`
	Filter       string // path of a script whose default export says whether a message goes here, or ""
	Transform    string // path of a script, or ""
	Response     string // path of a script that sees each answer, or ""
	// Format, with its settings, is that of what the destination is sent; "" is the channel's.
	Format       string
	FormatValues map[string]string
}

// DestinationSettings is what a kind of destination has read. It holds no function, so that it can be compared.
type DestinationSettings interface{ Traits() DestinationTraits }

// DestinationTraits is all that the engine may know of a kind's settings.
type DestinationTraits struct {
	Where          string        // an address or a folder, fit to show: never a secret
	Folder         string        // the local folder that it writes to, or ""
	Channel        string        // the channel that takes its deliveries as new messages, or ""
	Script         string        // the path of the script that makes its deliveries, or ""
	Stages         bool          // a stop can leave work that its Recover must finish before any sweep
	HoldsBack      bool          // within a window, it sends nothing behind a delivery that it rejects
	UsesMeta       bool          // its deliveries must come with their Meta
	Asks           bool          // it is a connector.Asker, so a source can reply with its answer
	Unacknowledged bool          // its peer never says that it has a message
	Timeout        time.Duration // how long it waits for its peer
	Batch          *Schedule     // if set, it is a connector.Batcher, and its deliveries wait for these times
}

// Retry is the wait after a failed attempt, which grows from Initial to Max.
type Retry struct {
	Initial time.Duration
	Max     time.Duration
}

// kinds are the readers of the kinds of connector, in the order in which they were added.
type kinds[S any] struct {
	keys    []string
	readers []func(Value) S
}

var (
	sourceKinds      kinds[SourceSettings]
	destinationKinds kinds[DestinationSettings]
)

// AddSource makes key a kind of source. It must be called while packages are initialised.
func AddSource(key string, read func(Value) SourceSettings) { sourceKinds.add(key, read) }

// AddDestination makes key a kind of destination. It must be called while packages are initialised.
func AddDestination(key string, read func(Value) DestinationSettings) {
	destinationKinds.add(key, read)
}

func (k *kinds[S]) add(key string, read func(Value) S) {
	k.keys = append(k.keys, key)
	k.readers = append(k.readers, read)
}

// read reads the one kind that b has. Its key is "" if b has none.
func (k *kinds[S]) read(b Block) (key string, settings S) {
	v := b.One(k.keys...)
	if !v.Present() {
		return "", settings
	}
	return v.Key, k.readers[slices.Index(k.keys, v.Key)](v)
}

// shown makes a path relative to the project.
func (v Value) shown(where string) string {
	if relative, err := filepath.Rel(v.doc.project.Dir, where); err == nil {
		return filepath.ToSlash(relative)
	}
	return where
}

func (v Value) source() *Source {
	if !v.Present() {
		return nil
	}
	b := v.Block(append(slices.Clip(sourceKinds.keys), "expect")...)
	v.doc.channel.Expect = b.Get("expect").expect()
	kind, settings := sourceKinds.read(b)
	if kind == "" {
		return nil
	}
	s := &Source{Kind: kind, SourceTraits: settings.Traits(), Settings: settings}
	s.Where = v.shown(s.Where)
	return s
}

func (v Value) destinations() (destinations []Destination) {
	taken := Names{}
	for _, item := range v.List() {
		destinations = append(destinations, item.destination(taken))
	}
	// The first of a kind has no number, so that adding a second does not rename its queue.
	last := map[string]int{}
	for i := range destinations {
		for d := &destinations[i]; d.Name == "" && d.Kind != ""; {
			name := d.Kind
			last[d.Kind]++
			if last[d.Kind] > 1 {
				name = fmt.Sprintf("%s-%d", name, last[d.Kind])
			}
			if _, used := taken[name]; !used {
				d.Name = name
			}
		}
	}
	return destinations
}

func (v Value) destination(taken Names) Destination {
	own := FormatKeys("retry", "maxRejects", "maxAttempts", "onReject", "filter", "transform", "response", "format")
	b := v.Block(slices.Concat([]string{"name"}, destinationKinds.keys, own)...)
	d := Destination{
		Name:        b.Get("name").Name(taken),
		Retry:       b.Get("retry").retry(),
		MaxAttempts: b.Get("maxAttempts").Integer(0, 1, 1_000_000_000),
		MaxRejects: b.Get("maxRejects").Doc("How often a receiver may answer AR, CE or 500 before the delivery fails.").Integer(0,
			1, 1_000_000_000),
		HoldOnReject: b.Get("onReject").Choice("skip", "hold") == "hold",
		Filter:       b.Get("filter").Doc("A script that says whether a message goes here.").File(),
		Transform:    b.Get("transform").Doc("A script for this destination alone.").File(),
		Response:     b.Get("response").Doc("A script that sees each answer. It may write ctx.meta, or fail the delivery.").File(),
	}
	format := b.Get("format").Doc("The format of what this destination is sent. Default: the channel's.")
	if name := format.Choice(formats.Names()...); format.Present() {
		d.Format = name
	}
	d.FormatValues = b.FormatValues(cmp.Or(d.Format, "the channel's"))
	d.Kind, d.Settings = destinationKinds.read(b)
	if d.Kind != "" {
		d.DestinationTraits = d.Settings.Traits()
		d.Where = v.shown(d.Where)
	}
	return d
}

// checkAnswers refuses what relies on an answer that a destination cannot give.
func (c *Channel) checkAnswers(b Block) {
	source, items := b.Get("source"), b.Get("destinations").List()
	var names []string
	for i, d := range c.Destinations {
		names = append(names, d.Name)
		replies := c.Source != nil && c.Source.Reply == d.Name
		switch {
		case replies && d.Unacknowledged:
			items[i].Fail("remove `ack: none`, or the source's `reply`", "never answers, and the source replies with its answer")
		case replies && !d.Asks:
			source.Fail("name an mllp, http or script destination",
				"replies with the answer of %q, and a %s destination has none", d.Name, d.Kind)
		case d.Unacknowledged && c.Storage != StorageKeep:
			items[i].Fail("remove `ack: none`, or give this channel `storage: { content: keep }`",
				"never answers, so under storage.content %s (%s) a message that it missed would be lost",
				c.Storage, c.Origins.Storage)
		case d.Response != "" && c.Storage == StorageNone:
			items[i].Fail("remove `response`, or give this channel `storage: { content: keep }`",
				"has a script for its answers, and this channel stores no content (%s)", c.Origins.Storage)
		case d.Batch != nil && c.Storage == StorageNone:
			items[i].Fail("remove `batch`, or give this channel `storage: { content: keep }`",
				"holds messages for its schedule, and this channel stores no content (%s)", c.Origins.Storage)
		}
	}
	if c.Source != nil {
		source.child(c.Source.Kind, nil, source.line).child("reply", nil, source.line).Among(c.Source.Reply, "a destination", names)
	}
}

func (v Value) retry() Retry {
	b := v.Block("initial", "max")
	// A default gives way to the bound that is written.
	most := b.Get("max").Duration(5 * time.Minute)
	r := Retry{Initial: b.Get("initial").Duration(min(time.Second, most))}
	r.Max = max(most, r.Initial)
	if r.Max != most {
		b.Get("max").Refuse("raise it, or lower initial", "is shorter than initial")
	}
	return r
}
