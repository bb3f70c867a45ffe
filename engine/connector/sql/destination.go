package sql

import (
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"ebb/engine/connection/database"
	"ebb/engine/connector"
)

// window is the most deliveries in one transaction, and so the most that a kill repeats.
const window = 500

// Destination runs its statement for each delivery.
type Destination struct {
	settings DestinationSettings
	options  connector.DestinationOptions
	db       *database.DB
	// size is the deliveries in the next transaction. It shrinks for a statement too slow to run a whole window in time.
	size   int
	outage connector.Outage
	// takesJSON is the parameters whose type is JSON, or nil until the database has said.
	takesJSON map[string]bool
}

// Open connects to nothing yet.
func (s DestinationSettings) Open(o connector.DestinationOptions) (connector.Destination, error) {
	db, err := s.Database.Open()
	if err != nil {
		return nil, err
	}
	return &Destination{settings: s, options: o, db: db, size: window, outage: connector.Outage{Options: o}}, nil
}

// Window is the size of a transaction.
func (d *Destination) Window() int { return d.size }

// Recover has nothing to do: what was not committed is sent again.
func (d *Destination) Recover(func(uint64, int) bool) error { return nil }

// Send writes each window as one transaction.
func (d *Destination) Send(ctx context.Context, deliveries []connector.Delivery, commit func([]connector.Outcome) error) error {
	return connector.ByWindow(ctx, max(d.size, min(len(deliveries), window)), deliveries, commit,
		func(part []connector.Delivery, outcomes []connector.Outcome) { d.write(ctx, part, outcomes) })
}

func (d *Destination) write(ctx context.Context, deliveries []connector.Delivery, outcomes []connector.Outcome) {
	limited, cancel := context.WithTimeout(ctx, d.settings.Timeout)
	defer cancel()
	var describeErr error
	if d.takesJSON == nil {
		d.takesJSON, describeErr = d.db.JSONParameters(limited, d.settings.Statement)
	}
	var (
		rows   [][]database.Value
		places []int // of each row, in deliveries
	)
	for i, delivery := range deliveries {
		args, err := d.settings.Statement.Bind(parameters(delivery, connector.Zone(d.options.Project), d.takesJSON))
		if err == nil && describeErr == nil {
			err = d.checkBytes(args)
		}
		if err != nil {
			outcomes[i] = outcomeOf(err)
			continue
		}
		rows = append(rows, args)
		places = append(places, i)
	}
	if len(rows) == 0 {
		return // the database is not asked, so nothing says that an outage has ended
	}
	began := time.Now()
	var answers []*database.Error
	err := describeErr
	if err == nil {
		answers, err = d.db.Write(limited, d.settings.Statement.Text, rows)
	}
	for i, answer := range answers {
		outcomes[places[i]] = connector.Outcome{Status: connector.Delivered}
		if answer != nil {
			outcomes[places[i]] = outcomeOf(answer)
		}
	}
	if took := time.Since(began); took > d.settings.Timeout/2 {
		d.size = max(1, len(deliveries)/4)
	} else if took < d.settings.Timeout/8 {
		d.size = min(window, 2*d.size)
	}
	if err == nil {
		d.outage.End()
		return
	}
	d.takesJSON = nil // the table may have been changed
	first := places[len(answers)]
	clear(outcomes[first:])
	if ctx.Err() == nil {
		outcomes[first] = outcomeOf(err)
		d.outage.Raise(err)
	}
}

// parameters gives a name's value: the output's own key, then ctx.meta's, then what a template has, and body.
func parameters(d connector.Delivery, zone *time.Location, takesJSON map[string]bool) func(name string) (database.Value, bool) {
	var own map[string]gjson.Result
	if gjson.ValidBytes(d.Body) && utf8.Valid(d.Body) {
		own = map[string]gjson.Result{}
		if output := gjson.ParseBytes(d.Body); output.IsObject() {
			for key, value := range output.ForEach {
				own[key.Str] = value // the last of two, as in a script
			}
		}
	}
	return func(name string) (database.Value, bool) {
		if value, found := own[name]; found && takesJSON[name] {
			return database.AsJSON(value), true
		} else if found {
			return database.FromJSON(value), true
		}
		if text, found := d.Meta[name]; found {
			return database.TextValue(text), true
		}
		text := d.Value(name, zone)
		switch {
		case name == "id":
			return database.Value{Kind: database.Integer, Text: text}, true
		case text != "":
			return database.TextValue(text), true
		case name == "body" && utf8.Valid(d.Body):
			return database.TextValue(string(d.Body)), true
		}
		return database.Value{Kind: database.Bytes, Text: string(d.Body)}, name == "body"
	}
}

// checkBytes rejects an argument that has the form of bytes and did not decode, which would be stored as JSON text.
func (d *Destination) checkBytes(args []database.Value) error {
	for i, name := range d.settings.Statement.Names {
		if !d.takesJSON[name] && args[i].IsBadBase64() {
			return &database.Error{Code: "bad-base64", Rejected: true, Detail: "the value for :" + name +
				` is {"base64": …}, but not valid base64; give a string in the standard alphabet, with its = padding`}
		}
	}
	return nil
}

func outcomeOf(err error) connector.Outcome {
	e, ok := errors.AsType[*database.Error](err)
	switch {
	case !ok || e.Code == "":
		return connector.Unreachable(err)
	case e.Rejected:
		return connector.Outcome{Status: connector.Rejected, Code: e.Code, Text: e.Detail}
	}
	return connector.Outcome{Status: connector.Failed, Code: e.Code, Text: e.Detail}
}

// Close ends the destination's use of its pool.
func (d *Destination) Close() error { return d.db.Close() }
