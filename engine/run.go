package engine

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"ebb/engine/access"
	"ebb/engine/admin"
	"ebb/engine/channel"
	"ebb/engine/fault"
	"ebb/engine/hooks"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/bulk"
	"ebb/eventlog/wait"
)

// RunOptions configure Run.
type RunOptions struct {
	// Once takes what is waiting, delivers what it can and returns, with no sweep.
	Once bool
	// DryRun sends nothing, sweeps nothing and leaves source files in place.
	DryRun bool
	// Ready, if set, is called once every listener is bound.
	Ready func()
}

// headroom is for the garbage collector, since the engine's live heap is so small.
const headroom = 24 << 20

// purgeGrace is how long a stop waits for a purge. The next start finishes one that takes longer.
const purgeGrace = 10 * time.Second

// Run receives, delivers and sweeps until ctx ends, and then finishes what is
// in flight. If the node stops being the active one, it finishes nothing.
func (e *Engine) Run(ctx context.Context, options RunOptions) error {
	if err := e.prepareRun(); err != nil {
		return fault.Explain(err)
	}
	server, err := e.listen(e.Handler(), !options.Once)
	if err != nil {
		return err
	}
	if !options.Once {
		if err := e.serveSubscribers(); err != nil {
			server.Close()
			return err
		}
	}
	defer bulk.Headroom(headroom)()
	e.started.Store(new(e.options.Now()))
	defer e.started.Store(nil)

	// The services outlast ctx, so that commands are answered and entries passed on while the channels stop.
	channels := e.Service.Set
	lasting, end := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	var services, upkeep sync.WaitGroup
	defer func() {
		stop()
		channels.Stop()
		upkeep.Wait()
		e.hooks.Notify(hooks.Event{Type: "stopped"})
		end()
		// A purge outlives its caller, so the server's own timeout does not end one.
		defer time.AfterFunc(purgeGrace, e.Service.InterruptPurges).Stop()
		services.Wait()
	}()
	channels.Begin(channel.Mode{Once: options.Once, DryRun: options.DryRun})
	services.Go(func() { served <- server.Serve(lasting) })
	services.Go(func() { e.Service.RelayLoop(lasting) })
	services.Go(func() { e.Service.ForwardLoop(lasting) })
	services.Go(func() { e.deleter.DropLoop(lasting) })

	if err := channels.Start(); err != nil {
		return err
	}
	e.options.Log.Info("ready", "channels", len(e.settings.Current().Channels))
	e.hooks.Notify(hooks.Event{Type: "started"})
	if options.Ready != nil {
		options.Ready()
	}
	upkeep.Go(func() { e.watchLoop(ctx) })
	if options.Once {
		return channels.Drain(ctx)
	}
	if !options.DryRun {
		upkeep.Go(func() {
			_ = e.deleter.Exclusive(func() error { return e.tables.Settle(ctx) }) // a sweep tries again, and says why not
			channels.AwaitFirstPass(ctx)
			e.Service.Sweeper.Loop(ctx)
		})
		upkeep.Go(func() { e.Service.CompactLoop(ctx) })
		upkeep.Go(func() { e.newNotifier().Loop(ctx) })
		upkeep.Go(func() { e.erasers.Loop(ctx) })
	}
	select {
	case <-ctx.Done():
		return nil
	case <-e.log.Lost():
		stop()
		e.log.Disconnect()
		channels.Abandon()
		return fault.Explain(e.log.Leading(context.Background()))
	case err := <-served:
		return err
	}
}

func (e *Engine) prepareRun() error {
	p := e.settings.Current()
	if err := p.Ready(); err != nil {
		return err
	}
	if err := e.Service.Set.Prepare(); err != nil {
		return err
	}
	for _, c := range p.Channels {
		e.options.Log.Info("rule", "channel", c.Name, "retention", c.Retention.String(), "setIn", c.Origins.Retention,
			"storage", string(c.Storage))
	}
	return nil
}

// listen binds the socket and, if asked, the admin port. The handler's tokens follow the files from then on.
func (e *Engine) listen(api *admin.Handler, withPort bool) (*admin.Server, error) {
	e.settings.OnRead(func(p *project.Settings) { api.SetAccess(p.Admin) })
	p := e.settings.Current()
	if !withPort {
		return admin.Listen(api, admin.SocketPath(p.Dir), nil)
	}
	return admin.Listen(api, admin.SocketPath(p.Dir), p.Admin.Listen)
}

// watchLoop watches the clock, certificates and archive marker, retries channels and audits drops, between sweeps.
func (e *Engine) watchLoop(ctx context.Context) {
	for tick := 1; wait.Sleep(ctx, time.Second); tick++ {
		_, err := e.deleter.WatchClock()
		e.Service.Set.Retry()
		if tick%2 == 1 {
			e.watchCertificates()
		}
		if tick%5 == 0 {
			err = errors.Join(err, e.Service.RecordDrops())
			e.archives.WatchMarker(ctx, e.settings.Current())
		}
		if err != nil {
			e.options.Log.Error("the store cannot be written", "error", err)
		}
	}
}

// serveSubscribers opens the NATS port, if the project has one, until the engine is closed.
func (e *Engine) serveSubscribers() error {
	settings := e.Service.Auditor.Opened.NATS
	if settings == nil {
		return nil
	}
	secure, err := settings.TLS.Server()
	if err != nil {
		return err
	}
	denials := admin.NewDenials(e.Service, e.options.Log)
	e.denials.Store(denials)
	s := eventlog.Subscribers{Host: settings.Host, Port: settings.Port, TLS: secure, Refused: func(peer string) {
		// The name that was tried is left out: it can be a password typed in the wrong place.
		host, _, _ := net.SplitHostPort(peer)
		denials.Add(access.Denial{Actor: admin.UnknownActor, Code: string(fault.Unauthorized), Operation: "nats", Peer: host})
	}}
	for _, subscriber := range settings.Subscribers {
		s.Logins = append(s.Logins, eventlog.Login(subscriber))
	}
	return e.log.Serve(s)
}
