package engine

import (
	"context"
	"time"

	"ebb/engine/admin"
	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/connector/registry"
	"ebb/eventlog/event"
)

// Under `storage.content: none` a message is acknowledged only once every
// destination has it, and only its row is stored. The row is committed first,
// for its id, with each delivery failed as unconfirmed: that is the truth if
// the engine stops there, and the sender, unanswered, sends again.
const codeUnconfirmed = "unconfirmed"

func (a *arrival) storeNothing() {
	a.message.Dropped, a.secret.Hash, a.failure.text, a.errors = a.message.Received, nil, "", nil
	for i := range a.deliveries {
		if d := &a.deliveries[i]; d.Status == event.Pending {
			d.Status, d.Code = event.Failed, codeUnconfirmed
		}
	}
}

func (c *channel) passThrough(ctx context.Context, in intake, arrivals []arrival) error {
	refusal := func(code, cause string) error {
		return admin.Errorf(admin.Refused, code, "%s, and this channel stores no content", cause).WithHint("mend the cause, and send the message again")
	}
	byDestination := map[string][]connector.Delivery{}
	for i := range arrivals {
		a := &arrivals[i]
		if a.outcome == event.Failed {
			return refusal(a.failure.code, a.failure.summary)
		}
		for _, d := range a.deliveries {
			if d.Code == codeTransform {
				return refusal(d.Code, "the script of destination "+d.Destination+" failed")
			} else if d.Code == codeUnconfirmed {
				byDestination[d.Destination] = append(byDestination[d.Destination], connector.Delivery{Message: a.id, N: d.N, Generation: 1, Body: a.parts[d.Part]})
			}
		}
	}
	c.passing.Lock()
	defer c.passing.Unlock()
	for _, settings := range c.settings().Destinations {
		worst, err := c.sendDirect(ctx, settings, byDestination[settings.Name])
		switch {
		case err != nil:
			return err
		case worst.Status == connector.Rejected:
			return refusal(worst.Code, "destination "+settings.Name+" rejected the message")
		case worst.Status != connector.Delivered:
			return admin.Errorf(admin.Unavailable, "destination-down", "destination %s did not take the message (%s)", settings.Name, worst.Code).WithHint("send it again later")
		}
	}
	return c.e.log.Append(c.marks(in.Files)...)
}

// paceFiles slows a file source whose batch did not go through, since each try leaves rows.
func (c *channel) paceFiles(ctx context.Context, in intake, err error) {
	if len(in.Files) == 0 {
		return
	}
	if c.filePause = min(2*c.filePause+time.Second, 5*time.Minute); err == nil {
		c.filePause = 0
	} else if r := c.e.run.Load(); r != nil && !r.Once {
		sleep(ctx, c.filePause)
	}
}

// sendDirect returns the first outcome that is not a delivery, if there is one. The caller holds passing.
func (c *channel) sendDirect(ctx context.Context, settings config.Destination, deliveries []connector.Delivery) (connector.Outcome, error) {
	worst := connector.Outcome{Status: connector.Delivered}
	destination := c.direct[settings.Name]
	if destination == nil {
		var err error
		if destination, err = c.openDestination(settings); err != nil {
			return worst, err
		}
		if c.direct == nil {
			c.direct = map[string]connector.Destination{}
		}
		c.direct[settings.Name] = destination
	}
	rest := deliveries
	err := destination.Send(ctx, deliveries, func(outcomes []connector.Outcome) error {
		var events []event.Event
		for i, outcome := range outcomes {
			attempt := &event.Attempted{ID: rest[i].Message, Destination: settings.Name, N: rest[i].N, Status: event.Failed, Code: outcome.Code}
			if outcome.Status == connector.Delivered {
				attempt.Status = event.Delivered
				c.announceDelivery(attempt)
			} else if worst.Status == connector.Delivered {
				worst = outcome
			}
			if outcome.Status != connector.NotTried {
				events = append(events, attempt)
			}
		}
		rest = rest[len(outcomes):]
		return c.e.log.Append(events...)
	})
	return worst, err
}

// openDestination makes a destination, and has it finish what a stop cut short.
func (c *channel) openDestination(settings config.Destination) (connector.Destination, error) {
	destination, err := registry.NewDestination(settings, connector.DestinationOptions{Channel: c.name, Name: settings.Name, Format: c.settings().Format, Alarm: c.alarm})
	if err != nil {
		return nil, err
	}
	err = destination.Recover(func(id uint64, n int) bool {
		// In doubt a staged file is published: a repeat is better than a loss.
		if c.e.store.Applied() != nil {
			return true
		}
		row, err := c.e.store.Row(id)
		if err != nil || row == nil {
			return !c.e.store.WasPurged(id)
		}
		d := row.Delivery(settings.Name, n)
		return d != nil && d.Status == event.Delivered
	})
	if err != nil {
		c.e.Log.Warn("staged files are still to be published", "channel", c.name, "destination", settings.Name, "error", err)
	}
	return destination, nil
}

func (c *channel) recoverStages() {
	for _, settings := range c.settings().Destinations {
		if settings.File != nil {
			if destination, err := c.openDestination(settings); err == nil {
				_ = destination.Close()
			}
		}
	}
}

func (c *channel) closeDirect() {
	c.passing.Lock()
	defer c.passing.Unlock()
	for _, destination := range c.direct {
		_ = destination.Close()
	}
	c.direct = nil
}
