package connector

import (
	"time"

	"ebb/engine/config"
)

// DefaultTimeout is how long a destination waits for its peer, unless it says otherwise.
const DefaultTimeout = 30 * time.Second

// Kind is a connector, as its folder hands it to package registry. Its readers also make its schema.
type Kind struct {
	Key             string
	ReadSource      func(config.Value) SourceSettings      // nil if it cannot be a source
	ReadDestination func(config.Value) DestinationSettings // nil if it cannot be a destination
}

// SourceSettings is what a kind has read of a source.
type SourceSettings interface {
	config.SourceSettings
	// Open binds the source's port, or makes its folder.
	Open(SourceOptions) (Source, error)
}

// DestinationSettings is what a kind has read of a destination.
type DestinationSettings interface {
	config.DestinationSettings
	// Open connects to nothing yet, so it fails only on bad settings.
	Open(DestinationOptions) (Destination, error)
}

// Listener is a port that takes messages.
type Listener struct {
	config.Endpoint
	MaxConnections int
	IdleTimeout    time.Duration // how long a partial frame or request may stall
	Reply          string        // the destination whose answer the sender gets, or ""
}

// ListenerKeys are the keys that ReadListener reads, and more.
func ListenerKeys(more ...string) []string {
	return append(config.EndpointKeys("maxConnections", "idleTimeout", "reply"), more...)
}

// ReadListener reads the settings that every listening source has.
func ReadListener(b config.Block) Listener {
	endpoint := b.Listen()
	l := ReadExchange(b)
	l.Endpoint = endpoint
	l.MaxConnections = b.Get("maxConnections").Integer(1024, 1, 1_000_000)
	return l
}

// ReadExchange reads the part of a Listener that does not depend on who makes the connection.
func ReadExchange(b config.Block) Listener {
	return Listener{
		IdleTimeout: b.Get("idleTimeout").Doc("How long a partial message may stall.").Duration(time.Minute),
		Reply:       b.Get("reply").Doc("The destination whose answer the sender gets.").Text(),
	}
}

// ReadConnections reads how many queries a destination may have in flight.
func ReadConnections(b config.Block) int {
	return b.Get("connections").Doc("How many queries may be in flight at once, where a source has `reply`.").
		Integer(64, 1, 10_000)
}

// Traits describes a source that listens.
func (l Listener) Traits() config.SourceTraits {
	return config.SourceTraits{Where: l.Address(), Listens: l.Endpoint, Reply: l.Reply}
}
