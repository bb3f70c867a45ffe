// Package engine owns the wiring and the lifecycle of an Ebb project, and nothing else. An Engine
// serves the same actions whether it is running or was opened for one command.
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"ebb/engine/access"
	"ebb/engine/admin"
	"ebb/engine/admin/console"
	"ebb/engine/alarm"
	_ "ebb/engine/connector/registry"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/hooks"
	"ebb/engine/place"
	"ebb/engine/place/eraser"
	"ebb/engine/place/table"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/wait"
	"ebb/projections"
)

// so that config knows every connector

// ErrLocked means that another process has the project's data folder.
var ErrLocked = eventlog.ErrLocked

// Options configure Open. The zero value logs nothing.
type Options struct {
	Log      *slog.Logger
	Progress access.ProgressFunc
	// Version is what status reports.
	Version string
	// Now, if set, stands in for the wall clock.
	Now func() time.Time
}

func (o Options) withDefaults() Options {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.Progress == nil {
		o.Progress = access.NoProgress
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	return o
}

// Engine is an open project.
type Engine struct {
	// Service is every action that an operator or an application can ask for.
	Service admin.Service

	options  Options
	log      *eventlog.Log
	store    *projections.Store
	settings *project.Tracker
	alarms   *alarm.Set
	archives *place.Archives
	tables   *table.Tables
	erasers  *eraser.Erasers
	hooks    *hooks.Set
	deleter  *deletion.Deleter

	started atomic.Pointer[time.Time]     // nil unless the engine is running
	denials atomic.Pointer[admin.Denials] // of NATS logins
}

// Open loads a project and opens its store, finishing what a stop cut short.
// Ending ctx interrupts a rebuild of the projections.
func Open(ctx context.Context, dir string, options Options) (*Engine, error) {
	p, err := project.Load(dir)
	if err != nil {
		return nil, err
	}
	return open(ctx, p, options.withDefaults(), nil)
}

// open opens a project's store. If another node of a cluster is active, it stands by or, with standby nil, fails.
func open(ctx context.Context, p *project.Settings, options Options, standby *RunOptions) (*Engine, error) {
	log, err := eventlog.Open(p.LogOptions(options.Log, options.Now))
	if err != nil {
		return nil, fault.Explain(err)
	}
	e := &Engine{options: options, log: log, alarms: &alarm.Set{Logger: options.Log, Now: options.Now}}
	e.archives = &place.Archives{Log: log, Alarms: e.alarms}
	if err := e.loadStore(ctx, p, standby != nil); err != nil {
		return nil, fault.Explain(errors.Join(err, log.Close()))
	}
	e.settings = project.Track(p, log, e.store, e.alarms)
	if standby == nil {
		err = e.store.Lead(ctx)
	} else {
		err = e.standBy(ctx, *standby)
	}
	if err == nil {
		e.wire()
		err = e.begin(ctx)
	}
	if err != nil {
		e.settings.Close()
		return nil, fault.Explain(errors.Join(err, e.store.Close(), log.Close()))
	}
	return e, nil
}

func (e *Engine) loadStore(ctx context.Context, p *project.Settings, mayStandBy bool) (err error) {
	if !mayStandBy {
		if err := e.log.Vacant(ctx); err != nil {
			return err
		}
	}
	if err := e.archives.FindMarker(ctx, p); err != nil {
		return err
	}
	e.store, err = projections.Load(ctx, e.log, projections.Options{
		Dir: p.DataDir, Forms: project.StoredForms, Log: e.options.Log,
		Progress: func(done, total int64) { e.options.Progress("rebuilding the projections", done, total) },
	})
	return err
}

// begin is what every process does before its first action.
func (e *Engine) begin(ctx context.Context) error {
	// First, since any commit would hide how long ago the last one was.
	if err := e.deleter.CheckDowntime(); err != nil {
		return err
	}
	if e.log.TornTail != "" {
		e.alarms.Raise(alarm.TornTail, "",
			"the log ended in a write that was never finished or acknowledged; it was moved to "+e.log.TornTail)
	}
	if err := e.Service.Upgrade(ctx); err != nil {
		return err
	}
	err := e.settings.Lead(ctx, project.Leader{
		Locks: e.deleter,
		Record: func(p *project.Settings) error {
			return errors.Join(e.Service.Auditor.RecordConfig(p, nil), e.Service.Inventory.Note(p))
		},
		Adopted:  e.Service.Set.Adopt,
		Progress: e.options.Progress,
	})
	if err != nil {
		return err
	}
	if err := e.Service.Inventory.Note(e.settings.Current()); err != nil {
		return err
	}
	e.archives.WatchMarker(ctx, e.settings.Current())
	if e.log.Unclean() {
		// Before anything can change the rows that say which staged files count.
		e.Service.Set.RecoverStages()
	}
	return nil
}

// Handler serves the API.
func (e *Engine) Handler() *admin.Handler { return admin.NewHandler(e.Service, e.adminOptions()) }

func (e *Engine) adminOptions() admin.Options {
	p := e.settings.Current()
	return admin.Options{
		Access: p.Admin, Console: console.Handler(), MaxMessage: p.Limits.MaxMessage, Version: e.options.Version,
		Log: e.options.Log,
	}
}

// lost reports whether this node has stopped being the active one.
func (e *Engine) lost() bool { return wait.Closed(e.log.Lost()) }

// Close passes on the audit entries that it can, finishes erasing and unlocks the data folder.
func (e *Engine) Close() error {
	if e.lost() {
		e.log.Disconnect()
	}
	e.Service.StopPurges()
	e.settings.Close()
	if denials := e.denials.Load(); denials != nil {
		denials.Flush()
	}
	auditor := e.Service.Auditor
	err := errors.Join(auditor.RecordDrops(), e.deleter.SaveSuspension(), e.store.FlushedAll())
	auditor.Close()
	e.hooks.Close()
	ctx, cancel := context.WithTimeout(context.Background(), hooks.ShutdownTimeout)
	defer cancel()
	if err := auditor.Relay(ctx); err != nil && ctx.Err() == nil && !e.lost() {
		e.options.Log.Warn("audit entries are still to be copied to AUDIT", "error", err)
	}
	e.Service.Set.Close()
	return fault.Explain(errors.Join(err, e.store.Close(), e.log.Close()))
}
