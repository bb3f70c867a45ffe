package engine

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"time"

	"ebb/engine/admin"
	"ebb/engine/config"
	"ebb/eventlog"
)

func clusterOf(l *config.Log) *eventlog.Cluster {
	if l == nil {
		return nil
	}
	return &eventlog.Cluster{
		URLs: l.URLs, Credentials: l.Credentials, Replicas: l.Replicas, Name: l.Name,
		TLS: func() (*tls.Config, error) { return l.TLS.Client("") },
	}
}

// Start is `ebb start`: Open, Run and Close. On a cluster the node stands by
// while another is active, and again whenever it loses the lease.
func Start(ctx context.Context, dir string, options Options, run RunOptions) error {
	stamped, _ := stamp(dir)
	p, err := loadProject(dir)
	if err != nil {
		return err
	}
	options = options.withDefaults()
	var standby *RunOptions
	if p.Log != nil && !run.Once {
		// Now, since a takeover is a bad time to learn that a script does not load.
		if _, err := Validate(dir); err != nil {
			return err
		}
		standby = &run
	}
	// A cluster that cannot be reached at first is taken for a mistake in the settings, and later for an outage.
	reached := false
	if ready := run.Ready; standby != nil {
		run.Ready = func() {
			if reached = true; ready != nil {
				ready()
			}
		}
	}
	for {
		e, err := open(ctx, p, stamped, options, standby)
		lost := false
		if err == nil {
			err = e.Run(ctx, run)
			p, stamped, lost = e.project(), "", e.lost() // with no stamp, the files are read again
			// What a lost node cannot finish, the next one does.
			if closeErr := e.Close(); !lost {
				return errors.Join(err, closeErr)
			}
		}
		if again := lost || reached && isOutage(err); standby == nil || !again {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
		options.Log.Warn("going back to standing by", "cause", err)
		if !lost && !sleep(ctx, time.Second) {
			return nil
		}
	}
}

func isOutage(err error) bool {
	code := admin.AsError(err).Code
	return code == codeLeaseLost || code == codeUnreachable
}

// standBy follows the log, and answers for this node, until it is the active
// one. It returns the project as it is then, or the last that was good.
func (e *Engine) standBy(ctx context.Context, p *project, options RunOptions) (*project, error) {
	s := &standby{e: e, started: e.Now()}
	s.project.Store(p)
	settings := e.adminOptions(p)
	settings.Standby = true
	s.api = admin.NewHandler(s, settings)
	server, err := admin.Listen(s.api, admin.SocketPath(p.Dir), p.Admin.Listen)
	if err != nil {
		return nil, err
	}
	standing, end := context.WithCancelCause(ctx)
	// Nothing waits for it to end, or an idle client could hold up a takeover.
	go func() { end(server.Serve(standing)) }()
	var watching sync.WaitGroup
	watching.Go(func() {
		for sleep(standing, time.Second) {
			s.takeUpEdits()
			e.watchArchiveMark(standing, s.project.Load())
		}
	})
	e.Log.Info("standing by", "log", p.Log.Name)
	if options.Ready != nil {
		options.Ready()
	}

	if err = e.store.Lead(standing); err != nil {
		err = cmp.Or(context.Cause(standing), err)
	}
	end(nil)
	server.Close()
	watching.Wait()
	if err != nil {
		return nil, err
	}
	s.takeUpEdits()
	p = s.project.Load()
	e.opened = p.Project
	e.Log.Info("taking over", "unclean", e.log.Unclean())
	return p, nil
}

// takeUpEdits keeps the master keys and the tokens current. All that an edit commits waits for the takeover.
func (s *standby) takeUpEdits() {
	e, before := s.e, s.project.Load()
	stamped, changed := stamp(before.Dir)
	if stamped == *e.stamp.Load() || time.Since(changed).Abs() < settle {
		return
	}
	p, err := loadProject(before.Dir)
	if err == nil && p.Log == nil {
		err = errors.New("`log` cannot be removed while the node runs")
	}
	if err == nil {
		err = cmp.Or(p.cutShort(before), p.Ready())
	}
	if err == nil {
		err = explain(e.log.Keys.Use(p.ring))
	}
	if e.noteConfig(err); err == nil {
		e.stamp.Store(&stamped)
		s.project.Store(p)
		s.api.SetAccess(p.Admin)
	}
}

// lost reports whether this node has stopped being the active one.
func (e *Engine) lost() bool {
	select {
	case <-e.log.Lost():
		return true
	default:
		return false
	}
}

// stepDown abandons all that is in flight, since another node may be doing it already. It returns why.
func (e *Engine) stepDown(r *run, stopUpkeep func()) error {
	stopUpkeep()
	e.log.Disconnect()
	_ = e.eachChannel(func(c *channel) error {
		c.interrupt()
		return c.converge(stateHalted, r) // which opens nothing, so cannot fail
	})
	return e.log.Leading(context.Background())
}
