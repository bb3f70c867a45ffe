package engine

import (
	"net"

	"ebb/engine/admin"
	"ebb/eventlog"
)

// subscriberCursor starts the name by which status knows a NATS subscriber.
const subscriberCursor = "nats:"

// serveSubscribers opens the NATS port, if the project has one, until the engine is closed.
func (e *Engine) serveSubscribers() error {
	settings := e.opened.NATS
	if settings == nil {
		return nil
	}
	secure, err := settings.TLS.Server()
	if err != nil {
		return err
	}
	denials := admin.NewDenials(e, e.Log)
	e.outlets.denials.Store(denials)
	s := eventlog.Subscribers{Host: settings.Host, Port: settings.Port, TLS: secure, Refused: func(peer string) {
		// The name that was tried is left out: it can be a password typed in the wrong place.
		host, _, _ := net.SplitHostPort(peer)
		denials.Add(admin.Denial{Actor: admin.UnknownActor, Code: string(admin.Unauthorized), Operation: "nats", Peer: host})
	}}
	for _, subscriber := range settings.Subscribers {
		s.Logins = append(s.Logins, eventlog.Login(subscriber))
	}
	return e.log.Serve(s)
}

// readers returns how far each forwarder, hook and subscriber has read the audit log.
func (e *Engine) readers() (map[string]uint64, error) {
	cursors := map[string]uint64{}
	for _, name := range e.cursorNames() {
		cursors[name] = e.cursor(name)
	}
	if e.opened.NATS == nil {
		return cursors, nil
	}
	var names []string
	for _, subscriber := range e.opened.NATS.Subscribers {
		names = append(names, subscriber.Name)
	}
	acknowledged, err := e.log.Subscribed(names)
	for name, id := range acknowledged {
		cursors[subscriberCursor+name] = id
	}
	return cursors, err
}
