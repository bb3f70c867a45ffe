package lookup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"

	"ebb/engine/config"
	"ebb/engine/connection"
	"ebb/engine/connection/database"
	"ebb/engine/connector"
)

// sqlSource runs one query.
type sqlSource struct {
	*SQL
	db *database.DB
}

func openSQL(settings *SQL) (source, error) {
	db, err := settings.Database.Open()
	return &sqlSource{settings, db}, err
}

func (s *sqlSource) ask(ctx context.Context, args gjson.Result, all bool) (json.RawMessage, error) {
	values, err := named(args, s.Query.Names)
	if err != nil {
		return nil, err
	}
	parameters := map[string]json.RawMessage{}
	for name, value := range values {
		parameters[name] = json.RawMessage(value.Raw)
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	rows, err := s.db.Lookup(ctx, s.Query, parameters, all)
	if failure, ok := errors.AsType[*database.Error](err); ok {
		code := cmp.Or(failure.Code, connector.Unreachable(failure).Code)
		return nil, &Error{Code: code, Summary: failure.Error(), Text: failure.Detail, Retry: !failure.Rejected}
	}
	return firstOrAll(rows, all), err
}

func (s *sqlSource) close() { s.db.Close() }

// TryAll has each SQL lookup's database check its query. An HTTP lookup cannot be tried without an argument.
func TryAll(ctx context.Context, p *config.Project) (trials []connection.Trial) {
	try := func(prefix string, lookups []*Settings) {
		for _, s := range lookups {
			if s.SQL != nil {
				trials = append(trials, connection.Try(ctx, prefix+s.Name, "lookup", s.SQL.try))
			}
		}
	}
	try("", section.Of(p))
	for _, c := range p.Channels {
		try(c.Name+"/", section.OfChannel(c))
	}
	return trials
}

func (s *SQL) try(ctx context.Context) error {
	db, err := s.Database.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Describe(ctx, s.Query.Text)
	return err
}
