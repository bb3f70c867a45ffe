package engine

import (
	"cmp"
	"context"
	"time"

	"ebb/engine/admin"
	"ebb/engine/auditlog"
	"ebb/engine/channel"
	"ebb/engine/deletion"
	"ebb/engine/deliver"
	"ebb/engine/export"
	"ebb/engine/hooks"
	"ebb/engine/lookup"
	"ebb/engine/maintain"
	"ebb/engine/notify"
	"ebb/engine/place"
	"ebb/engine/place/bucket"
	"ebb/engine/place/eraser"
	"ebb/engine/place/folder"
	"ebb/engine/place/inventory"
	"ebb/engine/place/leftovers"
	"ebb/engine/place/table"
	"ebb/engine/purge"
	"ebb/engine/query"
	"ebb/engine/receive"
	"ebb/engine/records"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/engine/sweep"
	"ebb/retention"
)

// wire makes each part, from the bottom up, and gives it the parts that it uses.
func (e *Engine) wire() {
	log, store, settings, alarms := e.log, e.store, e.settings, e.alarms
	logger, now, opened := e.options.Log, e.options.Now, settings.Current().Project

	e.hooks = &hooks.Set{Project: hooks.NewGroup(opened, opened.Hooks, logger), Logger: logger, Now: now}
	auditor := &auditlog.Auditor{
		Log: log, Store: store, Settings: settings, Hooks: e.hooks, Alarms: alarms, Logger: logger, Opened: opened,
	}
	finder := &search.Finder{Store: store, Settings: settings, Auditor: auditor}
	deleter := &deletion.Deleter{
		Log: log, Store: store, Settings: settings, Auditor: auditor, Hooks: e.hooks, Logger: logger, Now: now,
	}
	e.deleter = deleter

	archives := e.archives
	archives.Store = store
	archives.Settings = settings
	archives.Auditor = auditor
	archives.Deleter = deleter
	deleter.Archives = archives.Writable
	e.tables = &table.Tables{Log: log, Store: store, Settings: settings, Deleter: deleter, Logger: logger}
	e.erasers = &eraser.Erasers{Log: log, Store: store, Settings: settings, Alarms: alarms, Decide: deleter.Decide}
	buckets := &bucket.Folders{Log: log, Store: store, Settings: settings, Deleter: deleter, Logger: logger}
	buckets.HeldByRows = e.tables.HeldFiles
	archives.Rows = e.tables
	finder.Elsewhere = e.answersElsewhere
	listed := &inventory.Inventory{Archive: archives}
	// In the order in which a sweep and a purge remove.
	places := []place.Place{
		&leftovers.Leftovers{Store: store, Settings: settings, Deleter: deleter},
		&place.Messages{Store: store, Deleter: deleter, Archives: archives},
		&folder.Folders{Store: store, Settings: settings, Deleter: deleter, Logger: logger},
		e.tables,
		buckets,
		archives,
		e.erasers,
		listed,
	}
	listed.Places = places

	lookups := &lookup.Service{
		Alarms: alarms, Edited: func(path, hash string) error { return auditor.RecordFiles(map[string]string{path: hash}) },
	}
	channels := &channel.Set{
		Log: log, Store: store, Settings: settings, Auditor: auditor, Hooks: e.hooks, Alarms: alarms, Logger: logger,
	}
	channels.Deliverer = &deliver.Deliverer{
		Log: log, Store: store, Settings: settings, Auditor: auditor, Finder: finder, Deleter: deleter,
		Hooks: e.hooks, Alarms: alarms, Logger: logger, DryRun: channels.DryRun, Outbox: channels.Outbox,
		Receive: channels.TakeOver, Lookups: lookups,
	}
	channels.Receiver = &receive.Receiver{
		Log: log, Store: store, Settings: settings, Auditor: auditor, Deleter: deleter, Hooks: e.hooks,
		Logger: logger, Now: now,
	}
	deleter.Deleted = channels.NoteDeleted

	maintainer := &maintain.Maintainer{
		Log: log, Store: store, Settings: settings, Auditor: auditor, Alarms: alarms, Deleter: deleter, Archive: archives,
		Tables: e.tables, Now: now, Running: channels.Running, CompactNow: make(chan struct{}, 1),
	}
	purger := &purge.Purger{
		Log: log, Store: store, Settings: settings, Auditor: auditor, Finder: finder, Deleter: deleter, Logger: logger,
		Now: now, Places: places, Archive: archives, Compact: maintainer.CompactSoon, EmptyCaches: lookups.EmptyCache,
	}
	maintainer.ResumePurges = purger.Repeat
	archives.ReopenPurges = purger.Reopen
	e.erasers.ResumePurges = func(ctx context.Context) error {
		return settings.Fresh(ctx, func(refused error) error {
			if refused != nil {
				return refused
			}
			return purger.Resume(ctx)
		})
	}
	listed.ResumePurges = e.erasers.ResumePurges
	sweeper := &sweep.Sweeper{
		Log: log, Store: store, Settings: settings, Auditor: auditor, Alarms: alarms, Deleter: deleter,
		Archive: archives, Logger: logger, Now: now, Places: places, ResumePurges: purger.Resume,
		Compact: maintainer.CompactSoon, DryRun: channels.DryRun,
	}

	reporter := e.newReporter()
	reporter.Auditor = auditor
	reporter.Deleter = deleter
	reporter.Finder = finder
	reporter.Archive = archives
	reporter.Channels = channels
	reporter.Inventory = listed
	reporter.Tables = e.tables
	reporter.NextSweep = sweeper.Next
	e.Service = admin.Service{
		Reporter: reporter, Maintainer: maintainer, Sweeper: sweeper, Purger: purger, Inventory: listed,
		Exporter: &export.Exporter{
			Log: log, Store: store, Settings: settings, Auditor: auditor, Finder: finder, Deleter: deleter, Now: now,
			Places: places,
		},
		Keeper: &records.Keeper{
			Log: log, Store: store, Settings: settings, Auditor: auditor, Finder: finder, Deleter: deleter,
			Channels: channels,
		},
		Reader: &query.Reader{
			Store: store, Settings: settings, Auditor: auditor, Finder: finder, Archive: archives, Lookups: lookups,
			Now: now,
		},

		Set: channels, Deliverer: channels.Deliverer, Auditor: auditor,
		Holder: &deletion.Holder{
			Deleter: deleter, Finder: finder, CountArchived: archives.Count, CountRows: e.tables.Count,
			TellErasers: e.erasers.Tell,
		},
	}
}

// answersElsewhere implements search.Finder.Elsewhere. An eraser can be asked about any tenant.
func (e *Engine) answersElsewhere(s retention.Selector) (isTable, answers bool) {
	isTable, answers = e.tables.Knows(s)
	onlyTenant := s.Channel == "" && s.Message == 0 && len(s.Where) == 0
	return isTable, answers || (onlyTenant && len(eraser.Section.Of(e.settings.Current().Project)) > 0)
}

// newReporter has as much as a node that stands by can give.
func (e *Engine) newReporter() *status.Reporter {
	started := func() time.Time { return *cmp.Or(e.started.Load(), new(time.Time)) }
	return &status.Reporter{
		Log: e.log, Store: e.store, Settings: e.settings, Alarms: e.alarms, Now: e.options.Now,
		Version: e.options.Version, Started: started,
	}
}

func (e *Engine) newNotifier() *notify.Notifier {
	return &notify.Notifier{
		Log: e.log, Store: e.store, Settings: e.settings, Alarms: e.alarms, Logger: e.options.Log,
		Derived: e.Service.DerivedAlarms,
	}
}
