// Package deliver owns the queues: it sends each destination its deliveries in order, retries them, and
// replays or clears them for an operator.
package deliver

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/connector/registry"
	"ebb/engine/deletion"
	"ebb/engine/hooks"
	"ebb/engine/lookup"
	"ebb/engine/pipeline"
	"ebb/engine/project"
	"ebb/engine/script"
	"ebb/engine/search"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Deliverer is what every channel's Outbox shares.
type Deliverer struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Finder   *search.Finder
	Deleter  *deletion.Deleter
	Hooks    *hooks.Set
	Alarms   *alarm.Set
	Logger   *slog.Logger
	// DryRun reports whether the engine runs without sending.
	DryRun func() bool
	// Outbox returns that of a channel, or nil.
	Outbox func(channel string) *Outbox
	// Receive stores in a channel what another hands over.
	Receive func(ctx context.Context, channel string, h HandOver) error
	Lookups *lookup.Service
}

// Channel gives the settings and scripts that a channel was last loaded with.
type Channel interface {
	Settings() *config.Channel
	Pipeline() (*pipeline.Pipeline, error)
}

// Outbox is one channel's side of delivering.
type Outbox struct {
	*Deliverer
	// Delivered counts deliveries, and Failed failures, since the engine started.
	Delivered, Failed atomic.Uint64

	name    string
	channel Channel
	// completing makes deliveries finish one at a time, where the last of them drops the content.
	// So do those that change their message's fields.
	completing sync.Mutex
	// firstID is the lowest id that this process can have given.
	firstID uint64
	// draining is set while the script queue may have messages in it.
	draining atomic.Bool
	queues   sync.Map // a *queue for each destination

	// sending is read-held while a direct destination is in use.
	sending  sync.RWMutex
	directMu sync.Mutex
	direct   map[string]connector.Destination
}

// NewOutbox starts no worker.
func (d *Deliverer) NewOutbox(name string, channel Channel) *Outbox {
	firstID, _ := d.Store.NextID() // a store that has failed raises its own alarm
	return &Outbox{Deliverer: d, name: name, channel: channel, firstID: firstID, direct: map[string]connector.Destination{}}
}

// PassesThrough reports whether the channel stores no content, and so has no queue.
func (o *Outbox) PassesThrough() bool { return o.channel.Settings().Storage == config.StorageNone }

// HoldBack marks deliveries that a dry run will never send.
func (d *Deliverer) HoldBack(deliveries []event.Delivery) {
	for i := range deliveries {
		if deliveries[i].Status == event.Pending && d.DryRun() {
			deliveries[i].Status = event.DryRun
		}
	}
}

func (o *Outbox) hasDestination(name string) bool {
	return slices.ContainsFunc(o.channel.Settings().Destinations, func(d config.Destination) bool { return d.Name == name })
}

// openDestination makes a destination, and has it finish what a stop cut short.
func (o *Outbox) openDestination(
	settings config.Destination, revise func(connector.Delivery, connector.Outcome),
) (connector.Destination, error) {
	destination, err := registry.NewDestination(settings, connector.DestinationOptions{
		Project: o.Settings.Current().Project, Channel: o.name, Name: settings.Name,
		Format: o.channel.Settings().FormatFor(settings),
		Alarm:  func(code, message string) { o.Alarms.RaiseFor(code, o.name, settings.Name, message) },
		Revise: revise, Hold: settings.HoldOnReject && revise != nil,
		Log: o.Logger.With("channel", o.name, "destination", settings.Name),
		ScriptInput: func(d connector.Delivery) script.Input {
			scripts, _ := o.channel.Pipeline() // it loaded before any delivery was made
			return scripts.DeliveryInput(settings.Name, d)
		},
	})
	if err != nil {
		return nil, err
	}
	err = destination.Recover(func(id uint64, n int) bool {
		// In doubt a staged file is published: a repeat is better than a loss.
		if o.Store.Applied() != nil {
			return true
		}
		row, err := o.Store.Row(id)
		if err != nil || row == nil {
			return !o.Store.WasPurged(id)
		}
		d := row.Delivery(settings.Name, n)
		return d != nil && d.Status == event.Delivered
	})
	if err != nil {
		o.Logger.Warn("staged files are still to be published", "channel", o.name, "destination", settings.Name, "error", err)
	}
	return destination, nil
}

// closeDestination withdraws the alarm of a server that is down, since nothing is left to see it come back.
func (o *Outbox) closeDestination(name string, destination connector.Destination) {
	_ = destination.Close() // it has raised an alarm for anything that it could not finish
	o.Alarms.Withdraw(connector.AlarmUndeliverable, o.name, name)
}

// RecoverStages publishes or removes the files that a stop left staged.
func (o *Outbox) RecoverStages() {
	for _, settings := range o.channel.Settings().Destinations {
		if settings.Stages {
			if destination, err := o.openDestination(settings, nil); err == nil {
				o.closeDestination(settings.Name, destination)
			}
		}
	}
}

func (o *Outbox) announceDelivery(a *event.Attempted) {
	o.Delivered.Add(1)
	o.queue(a.Destination).delivered.Add(1)
	o.Hooks.Notify(hooks.Event{Channel: o.name, Type: "delivered", Message: a.ID, Destination: a.Destination})
}

// AnnounceOutcome counts, logs and tells the hooks what the scripts made of a message.
func (o *Outbox) AnnounceOutcome(id uint64, g *pipeline.Generation) {
	switch g.Outcome {
	case event.Filtered:
		o.Hooks.Notify(hooks.Event{Channel: o.name, Type: "filtered", Message: id})
	case event.Failed:
		o.AnnounceFailure(id, "", g.Failure.Code, g.Failure.Summary)
	}
	for i, text := range g.Errors {
		if text != "" {
			o.AnnounceFailure(id, g.Deliveries[i].Destination, g.Deliveries[i].Code, "the destination's script failed")
		}
	}
}

// AnnounceFailure counts, logs and tells the hooks that a message or a delivery has failed.
func (o *Outbox) AnnounceFailure(id uint64, destination, code, cause string) {
	o.Failed.Add(1)
	o.Logger.Warn("failed", "channel", o.name, "message", id, "destination", destination, "code", code, "cause", cause)
	o.Hooks.Notify(hooks.Event{Channel: o.name, Type: "failed", Message: id, Destination: destination, Code: code})
}
