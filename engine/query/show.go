package query

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/format"
	"ebb/eventlog/audit"
	"ebb/projections"
)

// auditedRow finds a message for a caller, and audits that before anything of it is shown.
func (r *Reader) auditedRow(
	caller access.Caller, action audit.Action, id uint64, needsContent bool,
) (*projections.Row, error) {
	seen := auditlog.Entry(caller, action, "", nil)
	seen.Message = id
	row, err := r.Store.AppliedRow(id)
	if err != nil {
		return nil, err
	} else if !r.Finder.Sees(caller, row) {
		return nil, r.Auditor.Refuse(seen, fault.NoSuchMessage(id))
	}
	seen.Channel = row.Channel
	if needsContent && row.Dropped != 0 {
		return nil, r.Auditor.Refuse(seen, fault.ContentDropped(id))
	}
	tags, err := r.Auditor.SubjectTags(row)
	if err != nil && action == audit.ContentView {
		return nil, r.Auditor.Refuse(seen, fault.Explain(err))
	}
	return row, r.Auditor.Record(auditlog.Tagged(seen, tags))
}

// Show gives one message, and what will become of it.
func (r *Reader) Show(ctx context.Context, caller access.Caller, req ShowRequest) (result ShowResult, err error) {
	r.Settings.AwaitEdit(ctx) // it expires by the rule that the next sweep will use
	action := audit.View
	if req.Content {
		action = audit.ContentView
	}
	row, err := r.auditedRow(caller, action, req.ID, false)
	if err != nil {
		return result, err
	}
	for _, d := range row.Deliveries {
		result.Deliveries = append(result.Deliveries, Delivery{
			Destination: d.Destination, Generation: d.Replays + 1, Status: d.Status.String(), Attempts: d.Attempts,
			LastAttempt: projections.Time(d.LastAttempt), Code: d.Code, Child: d.Child, Rejects: d.Rejects,
			Replaced: d.Replaced, Edited: d.Edited,
		})
	}
	// The hash would confirm a guess at the content, so it is not for a viewer.
	if secret, err := r.Store.Secret(row); err == nil && caller.Role != access.Viewer {
		result.Hash = hex.EncodeToString(secret.Hash)
	}
	err = r.describeExpiry(row, &result)
	if err == nil && req.Content && row.Dropped == 0 {
		err = projections.UnlessGone(r.showContent(row, &result))
	}
	if err == nil {
		err = r.locate(row, result.Deliveries)
	}
	return result, fault.Explain(err)
}

// describeExpiry says when a message goes, or why it is kept.
func (r *Reader) describeExpiry(row *projections.Row, result *ShowResult) error {
	rules, err := r.Settings.Rules()
	if err != nil {
		return err
	}
	holds, err := r.Store.Holds()
	if err != nil {
		return err
	}
	holding, holdErr := holds.On(row)
	result.Message = describe(row, holdErr != nil || holding.Any())
	result.Holds = holding.IDs

	reader := rules.Reader(r.Store)
	now := r.Now()
	x := &result.Expiry
	outlook := reader.Outlook(row, now)
	x.Content, x.Row = outlook.Content, outlook.Row
	x.Kept = outlook.Kept
	x.Overdue = !outlook.OverdueSince.IsZero()

	referrer, err := reader.Referrer(row, now, holds)
	switch {
	case holdErr != nil || row.Unreadable:
		x.Kept = "it cannot be read; run `ebb check`"
	case len(holding.IDs) > 0:
		x.Kept = fmt.Sprintf("it is under hold %d", holding.IDs[0])
	case holding.Field:
		x.Kept = "the record's hold field is true"
	case referrer != nil:
		x.Kept = fmt.Sprintf("record %d of %s refers to it", referrer.ID, referrer.Channel)
	}
	return err
}

func (r *Reader) showContent(row *projections.Row, result *ShowResult) error {
	whole, err := r.Store.Whole(row)
	if err != nil {
		return err
	}
	p := r.Settings.Current()
	own := p.FormatOf(row)
	content := &Content{
		Body: own.Text(whole.Body), Error: whole.Error, Tenant: whole.Tenant, Source: whole.Source,
		Reply: shown(own, whole.Reply),
	}
	for _, output := range whole.Outputs {
		content.Outputs = append(content.Outputs, shown(own, output))
	}
	for _, asked := range whole.Lookups {
		content.Lookups = append(content.Lookups, Lookup(asked))
	}
	for i, d := range whole.Deliveries {
		delivery := &result.Deliveries[i]
		sentAs := p.FormatTo(row, d.Destination)
		delivery.Error, delivery.Output = d.Error, shown(sentAs, d.Body)
		if d.Answer != nil {
			delivery.Answer = &Answer{Status: d.Answer.Status, Headers: d.Answer.Header, Body: shown(sentAs, d.Answer.Body)}
		}
	}
	result.Content = content
	return json.Unmarshal(whole.Meta, &content.Meta)
}

// Raw streams the bytes that were received.
func (r *Reader) Raw(_ context.Context, caller access.Caller, req RawRequest) (access.Stream, error) {
	row, err := r.auditedRow(caller, audit.ContentView, req.ID, true)
	if err != nil {
		return nil, err
	}
	body, err := r.Store.Content(row).Body()
	if req.Destination != "" {
		body, err = r.rawOutput(row, req.Destination)
	}
	if errors.Is(err, projections.ErrGone) {
		err = fault.ContentDropped(req.ID)
	}
	return func(w io.Writer) error {
		_, err := w.Write(body)
		return err
	}, fault.Explain(err)
}

// shown is an output or an answer for people to read. It need not be of the format, or be text at all.
func shown(f *format.Format, data []byte) string {
	if len(data) == 0 {
		return ""
	}
	if _, err := f.Parse(data); err == nil {
		data = []byte(f.Text(data))
	}
	if !utf8.Valid(data) {
		return fmt.Sprintf("(%d bytes that are not UTF-8 text)", len(data))
	}
	return string(data)
}
