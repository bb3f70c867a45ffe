package deliver

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"

	"ebb/engine/config"
	"ebb/engine/fault"
	"ebb/engine/format"
	"ebb/engine/format/hl7"
	"ebb/engine/pipeline"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Editable returns the index of the delivery to a destination that an edit would replace: the first that has failed,
// else the first that waits, else the only one. It is -1 if there is none, and ambiguous if there are several to choose from.
func Editable(row *projections.Row, destination string) (index int, ambiguous bool) {
	outputs := currentOutputs(row, destination)
	for _, test := range []func(*event.Delivery) bool{(*event.Delivery).IsFailed, (*event.Delivery).IsPending} {
		if at := slices.IndexFunc(outputs, func(i int) bool { return test(&row.Deliveries[i]) }); at >= 0 {
			return outputs[at], false
		}
	}
	if len(outputs) == 0 {
		return -1, false
	}
	return outputs[0], len(outputs) > 1
}

func (o *Outbox) editScope(row *projections.Row, req ReplayRequest) (scope, *fault.Error) {
	if why := o.refuseReplay(row, req); why != nil {
		return scope{}, why
	}
	i, ambiguous := Editable(row, req.Destination)
	if i < 0 {
		return scope{unreached: []string{req.Destination}}, nil
	}
	d := &row.Deliveries[i]
	switch {
	case ambiguous:
		return scope{}, refuse(row, "several-outputs",
			"has several outputs for that destination, and none has failed: send the mended one as a new message")
	case d.IsPending() && d.Rejects == 0 && (d.Awaited || o.queue(d.Destination).workers.Load() > 0):
		return scope{}, refuse(row, "pending", "may be on its way at this moment: pause the destination first")
	}
	s := scope{picked: []int{i}}
	s.addStuck(row)
	return s, nil
}

// planEdit puts an operator's bytes in the place of one output. The body and that output stay as they were.
func (o *Outbox) planEdit(row *projections.Row, s scope, req ReplayRequest) (*change, error) {
	schema := o.Settings.Current().Schema(o.name)
	settings := o.channel.Settings()
	at := slices.IndexFunc(settings.Destinations, func(d config.Destination) bool { return d.Name == req.Destination })
	if schema == nil || at < 0 {
		return nil, fault.NoSuchChannel(o.name)
	}
	edited, err := readEdited(req, settings.FormatFor(settings.Destinations[at]), o.Settings.Current().Limits.MaxMessage)
	if err != nil {
		return nil, err
	}
	old := &event.Delivery{Part: event.NoPart}
	replaced, _ := Editable(row, req.Destination)
	if replaced >= 0 {
		old = &row.Deliveries[replaced]
	}
	content := o.Store.Content(row)
	original, originalErr := content.Output(old)
	if !old.HasOutput() {
		original, originalErr = content.Body()
	}
	noted, metaErr := content.Meta(old)
	fields, fieldsErr := o.Store.Fields(row)
	if err := cmp.Or(originalErr, metaErr, fieldsErr); err != nil {
		return nil, err
	}
	before, after := schema.Read(original), schema.Read(edited)
	if after.Unparsed != nil {
		before = after // the destination has another format, in which the channel's fields cannot be read
	}
	tenant := after.Secret.Tenant
	changesTenant := tenant != "" && tenant != before.Secret.Tenant
	if changesTenant && !row.OfTenant(o.Store.TenantTag(tenant)) {
		return nil, refuse(row, "other-tenant", "would become another tenant's, whose holds and purges would miss it: "+
			"send it as a new message, and clear this one")
	}

	g := pipeline.Generation{Parts: [][]byte{nil, edited}}
	g.Deliveries = []event.Delivery{{
		Destination: req.Destination, Status: event.Pending, Part: 1, For: outputNumber(old), Edited: true,
	}}
	g.Deliveries[0].MetaPart = g.Part(editedMeta(pipeline.WithNoted(pipeline.MetaOf(&fields), noted), before.Fields, after.Fields))
	stuck := slices.DeleteFunc(slices.Clone(s.picked), func(i int) bool { return i == replaced })
	if err := o.repeat(&g, row, stuck, true); err != nil {
		return nil, err
	}
	schema.Add(&fields, after.Fields.Values)
	tags, err := o.editTags(fields, req.Reason)
	if err != nil {
		return nil, err
	}
	c, err := o.planGeneration(row, s, &event.Replayed{}, &g, project.EncodeFields(&fields))
	if err == nil {
		c.detail = audit.Detail{"edited": audit.Bool(true), "reason": audit.Text(req.Reason)}
		c.tags = tags
	}
	return c, err
}

// readEdited returns the one message of an edit. HL7 that an editor saved with other line ends is given its own.
func readEdited(req ReplayRequest, f *format.Format, most int64) ([]byte, error) {
	edited, err := base64.StdEncoding.DecodeString(req.EditedBase64)
	if req.Edited != "" {
		edited, err = f.FromText(req.Edited, nil)
	}
	if int64(len(edited)) > most {
		return nil, fault.Errorf(fault.TooLarge, fault.CodeTooLarge, "the edited message is over limits.maxMessage")
	}
	if err == nil && f.Name == hl7.Format.Name {
		edited, err = onlyMessage(edited, f, most)
	}
	if err == nil {
		_, err = f.Parse(edited)
	}
	if err != nil {
		return nil, fault.Errorf(fault.Usage, fault.CodeUnparsed, "the edited message is not one message of %s: %v", f.Name, err).
			WithHint("mend it and try again: nothing was changed")
	}
	return edited, nil
}

func onlyMessage(file []byte, f *format.Format, most int64) (message []byte, _ error) {
	for found, err := range f.Split(bytes.NewReader(file), most, func(string) {}) {
		if err != nil {
			return nil, err
		} else if message != nil {
			return nil, errors.New("a second one follows the first")
		}
		message = found
	}
	if bytes.Equal(bytes.TrimRight(message, "\r"), bytes.TrimRight(file, "\r")) {
		return file, nil
	}
	return message, nil
}

// editedMeta is the ctx.meta of an edited output, as JSON. A field that the edit changed fills templates with its new value.
func editedMeta(meta map[string]string, before, after event.Fields) []byte {
	was, is := before.First(), after.First()
	for name := range was {
		if is[name] == "" {
			delete(meta, name)
		}
	}
	for name, value := range is {
		if value != was[name] {
			meta[name] = value
		}
	}
	encoded, _ := json.Marshal(meta) // text always encodes
	return encoded
}

// editTags names, for the audit entry, whom a message is about once it is edited. It refuses a reason that names them.
func (o *Outbox) editTags(fields event.Fields, reason string) (tags []string, err error) {
	var about search.Selector
	indexed := o.Store.Defined(o.name).Index
	for _, f := range fields.Values {
		if slices.Contains(indexed, f.Name) {
			for _, value := range f.Values {
				about.Where = append(about.Where, search.Match{Field: f.Name, Value: value})
			}
		}
		tags = append(tags, o.Auditor.FieldTags(o.name, f.Name, f.Values)...)
	}
	return tags, about.CheckReason(reason)
}
