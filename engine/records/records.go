// Package records owns keyed JSON records: their reads, writes and deletes, and their feed of changes.
package records

import (
	"bytes"
	"context"
	"errors"

	"github.com/tidwall/gjson"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/channel"
	"ebb/engine/config"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/format"
	jsonformat "ebb/engine/format/json"
	"ebb/engine/project"
	"ebb/engine/receive"
	"ebb/engine/search"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// Keeper serves the records of keyed channels.
type Keeper struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Finder   *search.Finder
	Deleter  *deletion.Deleter
	Channels *channel.Set
}

// collection is a channel whose messages are records with a key.
type collection struct {
	keeper *Keeper
	name   string
	inbox  *receive.Inbox
	schema *project.Schema
}

func (c *collection) write(ctx context.Context, caller access.Caller, body []byte, w receive.Write) (Record, error) {
	id, err := c.inbox.Write(ctx, caller, body, w)
	if err != nil {
		return Record{}, err
	}
	return Record{ID: id, Key: w.Key, Body: body}, nil
}

// collection finds a keyed channel, once its stored keys follow its definitions.
func (k *Keeper) collection(ctx context.Context, name string) (*collection, error) {
	c, err := k.Channels.Named(ctx, name)
	if err != nil {
		return nil, err
	}
	s := k.Settings.Current().Schema(name)
	if s == nil || s.Settings.Key == "" {
		return nil, fault.Errorf(fault.Refused, "no-key",
			"channel %s has no key, so its messages cannot be reached by one", name).
			WithHint("set `format: json` and `key:` in its channel.yaml")
	}
	return &collection{k, name, c.Inbox, s}, k.Settings.AwaitDerived(ctx, name)
}

var errNoRecord = fault.Errorf(fault.NotFound, fault.CodeNotFound, "there is no record with that key")

// recordEntry is an audit entry that names a record's key by its tag.
func (c *collection) recordEntry(caller access.Caller, action audit.Action, key string) audit.Entry {
	return auditlog.Tagged(auditlog.Entry(caller, action, c.name, nil),
		c.keeper.Auditor.Tags("", []event.Term{{Field: c.schema.Settings.Key, Value: key}}))
}

var errRecordDropped = fault.Errorf(fault.NotFound, fault.CodeContentDropped, "the record's content was dropped").
	WithHint("put it again; if it was archived first, `ebb archive restore` brings it back")

var errAmbiguous = fault.Errorf(fault.Refused, "tenant-ambiguous", "several tenants have a record with that key").
	WithHint("name one with ?tenant=")

// current returns the current version of the record that a caller means.
func (c *collection) current(caller access.Caller, req RecordRequest) (found *projections.Row, err error) {
	store := c.keeper.Store
	if err := store.Applied(); err != nil {
		return nil, err
	}
	// Only a key that several tenants may have needs a look at all its rows.
	mayBeSeveral := req.Tenant == "" && len(caller.Tenants) != 1 && c.schema.Settings.KeyScope == config.KeyPerTenant
	tenant := store.TenantTag(req.Tenant)
	for row, err := range store.Linked(store.Tags.Key(c.name, req.Key)) {
		switch {
		case err != nil:
			return nil, fault.Explain(err)
		case row.Superseded != 0, req.Tenant != "" && row.Tenant != tenant, !c.keeper.Finder.Sees(caller, row):
		case !mayBeSeveral:
			return row, nil
		case found != nil:
			return nil, errAmbiguous
		default:
			found = row
		}
	}
	if found == nil {
		return nil, errNoRecord
	}
	return found, nil
}

// readRecord returns a record's current version, once that is audited.
func (c *collection) readRecord(caller access.Caller, req RecordRequest) (Record, error) {
	k, key := c.keeper, req.Key
	for tried := uint64(0); ; {
		seen := c.recordEntry(caller, audit.ContentView, key)
		row, err := c.current(caller, req)
		if err != nil {
			return Record{}, k.Auditor.Refuse(seen, err)
		}
		seen.Message = row.ID
		if row.Dropped != 0 || row.ID == tried {
			return Record{}, k.Auditor.Refuse(seen, errRecordDropped)
		}
		if err := k.Auditor.RecordSeen(seen, []*projections.Row{row}); err != nil {
			return Record{}, err
		}
		body, err := k.Store.Content(row).Body()
		if !errors.Is(err, projections.ErrGone) {
			return Record{ID: row.ID, Key: key, Body: body}, fault.Explain(err)
		}
		tried = row.ID // that version went just now, and there may be a newer one
	}
}

// GetRecord reads a record.
func (k *Keeper) GetRecord(ctx context.Context, caller access.Caller, req RecordRequest) (Record, error) {
	c, err := k.collection(ctx, req.Channel)
	if err != nil {
		return Record{}, err
	}
	return c.readRecord(caller, req)
}

// object checks the body of a put or a patch.
func object(body []byte) ([]byte, error) {
	body = bytes.TrimPrefix(body, []byte(format.BOM))
	err := jsonformat.Check(body)
	if err == nil && !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		err = errors.New("it is not a JSON object")
	}
	if err != nil {
		return nil, fault.Errorf(fault.Usage, fault.CodeUnparsed, "the request body: %v", err).WithHint("send one JSON object")
	}
	return body, nil
}

// PutRecord stores a record under its key.
func (k *Keeper) PutRecord(ctx context.Context, caller access.Caller, req WriteRequest) (Record, error) {
	c, err := k.collection(ctx, req.Channel)
	if err == nil {
		req.Body, err = object(req.Body)
	}
	if err != nil {
		return Record{}, err
	}
	if req.Tenant != "" && c.schema.Read(req.Body).Secret.Tenant != req.Tenant {
		return Record{}, fault.Errorf(fault.Usage, fault.CodeBadRecord,
			"the record's tenant field differs from the tenant in the query").
			WithHint("make them the same")
	}
	return c.write(ctx, caller, req.Body, receive.Write{Key: req.Key})
}

// PatchRecord applies a JSON merge patch to a record.
func (k *Keeper) PatchRecord(ctx context.Context, caller access.Caller, req WriteRequest) (Record, error) {
	c, err := k.collection(ctx, req.Channel)
	if err == nil {
		req.Body, err = object(req.Body)
	}
	if err != nil {
		return Record{}, err
	}
	// Patches of one record take turns, so that only a put can make one start again.
	var patched Record
	err = c.inbox.WithKey(k.Store.Tags.Tag("patch", c.name, req.Key), func() (err error) {
		patched, err = c.patch(ctx, caller, req)
		return err
	})
	return patched, err
}

func (c *collection) patch(ctx context.Context, caller access.Caller, req WriteRequest) (Record, error) {
	for ctx.Err() == nil {
		old, err := c.readRecord(caller, req.RecordRequest)
		if err != nil {
			return old, err
		}
		merged := mergePatch(nil, gjson.ParseBytes(old.Body), gjson.ParseBytes(req.Body))
		said := c.schema.Read(req.Body)
		// Where each tenant has its own keys, the result would be another tenant's record.
		if c.schema.Settings.KeyScope == config.KeyPerTenant && c.schema.Read(merged).Secret.Tenant != c.schema.Read(old.Body).Secret.Tenant {
			return Record{}, fault.Errorf(fault.Refused, "tenant-conflict", "a patch cannot move a record to another tenant").
				WithHint("put the record for that tenant, and delete this one")
		}
		write := receive.Write{Key: req.Key, Base: old.ID, Release: said.HoldSaid}
		if record, err := c.write(ctx, caller, merged, write); !errors.Is(err, receive.ErrMoved) {
			return record, err
		}
	}
	return Record{}, ctx.Err()
}

// pageBytes ends a page of large records early.
const pageBytes = 32 << 20

// Records lists a channel's current records.
func (k *Keeper) Records(ctx context.Context, caller access.Caller, req RecordsRequest) (result RecordsResult, err error) {
	q, err := k.Finder.AuditedFilter(ctx, caller, search.Filter{
		Channel: req.Channel, Tenant: req.Tenant, Where: req.Where,
	}, audit.Search)
	if err != nil {
		return result, err
	}
	q.Filter.Before = req.Before
	var rows []*projections.Row
	size := int64(0)
	for row, err := range q.Rows(ctx, caller.Progress) {
		if err != nil {
			return result, fault.Explain(err)
		} else if row.Superseded != 0 || row.Dropped != 0 || row.Key == (keys.Tag{}) && fault.IsNoRecord(row.Code) {
			continue
		} else if len(rows) == req.Limit || size > pageBytes {
			result.Next = &rows[len(rows)-1].ID
			break
		}
		rows = append(rows, row)
		size += row.Size
	}
	if err := k.Auditor.RecordSeen(q.Entry(caller, audit.ContentView, audit.Detail{"results": audit.Int(len(rows))}), rows); err != nil {
		return result, err
	}
	for _, row := range rows {
		secret, secretErr := k.Store.Secret(row)
		body, err := k.Store.Content(row).Body()
		if err = errors.Join(err, secretErr); projections.UnlessGone(err) != nil {
			return result, fault.Explain(err)
		} else if err == nil {
			result.Records = append(result.Records, Record{
				ID: row.ID, Key: secret.Key, Body: k.Settings.Current().FormatOf(row).AsJSON(body),
			})
		}
	}
	return result, nil
}
