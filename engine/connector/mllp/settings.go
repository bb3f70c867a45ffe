package mllp

import (
	"time"

	"ebb/engine/config"
	"ebb/engine/connector"
)

// Kind is the `mllp` source and destination.
var Kind = connector.Kind{Key: "mllp", ReadSource: readSource, ReadDestination: readDestination}

// SourceSettings is a source that takes frames.
type SourceSettings struct {
	connector.Listener
	Connect     *config.Endpoint // a sender that listens; the source then binds no port
	EnhancedAck bool             // `ack: enhanced`
	Release2    bool
}

func readSource(v config.Value) connector.SourceSettings {
	b := v.Doc("Takes MLLP frames, and acknowledges each once it is on disk.").
		Block(connector.ListenerKeys("connect", "ack", "release")...)
	s := SourceSettings{EnhancedAck: b.Get("ack").Choice("original", "enhanced") == "enhanced", Release2: readRelease2(b)}
	connect := b.Get("connect").Doc("Connects to a sender that listens, in place of listening.")
	if !connect.Present() {
		b.Get("port").Required("2575")
	}
	if b.One("port", "connect").Key != "connect" {
		s.Listener = connector.ReadListener(b)
		return s
	}
	for _, key := range config.EndpointKeys("maxConnections") {
		b.Get(key).Refuse("remove it; the sender's host, port and tls go under connect", "is for a source that listens")
	}
	s.Listener = connector.ReadExchange(b)
	s.Connect = new(connect.Block(config.EndpointKeys()...).Dial())
	return s
}

func readRelease2(b config.Block) bool {
	return b.Get("release").Doc("2 answers each frame with a commit byte.").Integer(1, 1, 2) == 2
}

// Traits describes the source.
func (s SourceSettings) Traits() config.SourceTraits {
	if s.Connect != nil {
		return config.SourceTraits{Where: "from " + s.Connect.Address(), Reply: s.Reply}
	}
	return s.Listener.Traits()
}

// DestinationSettings is a receiver of frames.
type DestinationSettings struct {
	config.Endpoint
	Timeout     time.Duration
	Window      int  // messages sent ahead of their ACKs
	Connections int  // for queries
	NoAck       bool // `ack: none`
	Release2    bool
}

func readDestination(v config.Value) connector.DestinationSettings {
	b := v.Doc("Sends MLLP frames.").Block(config.EndpointKeys("timeout", "window", "connections", "ack", "release")...)
	d := DestinationSettings{
		Endpoint:    b.Dial(),
		Timeout:     b.Get("timeout").Duration(connector.DefaultTimeout),
		Window:      b.Get("window").Doc("How many messages are sent ahead of their ACKs.").Integer(1, 1, 1024),
		Connections: connector.ReadConnections(b),
		NoAck:       b.Get("ack").Doc("none sends without waiting for an ACK.").Choice("required", "none") == "none",
		Release2:    readRelease2(b),
	}
	if source := v.Channel().Source; source != nil && d.Reaches(source.Listens) {
		v.Fail("deliver to another port", "is the channel's own source, so each message would come round again without end")
	}
	return d
}

// answers reports whether the receiver says anything: an ACK, or the commit byte of release 2.
func (d DestinationSettings) answers() bool { return !d.NoAck || d.Release2 }

// Traits describes the destination.
func (d DestinationSettings) Traits() config.DestinationTraits {
	return config.DestinationTraits{Where: d.Address(), Asks: !d.NoAck, Unacknowledged: !d.answers(), Timeout: d.Timeout}
}
