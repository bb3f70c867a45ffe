package project

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"ebb/engine/config"
	"ebb/engine/fault"
	"ebb/engine/format"
	"ebb/engine/format/formats"
	"ebb/eventlog/event"
)

// Schema reads a channel's fields from a message, and what follows from them.
type Schema struct {
	Settings *config.Channel
	Format   *format.Format
	set      *format.Set
	// Derivation changes whenever a stored message could read differently; clock, whenever its time could.
	Derivation, clock string
	// reading is read-held from reading a message's fields until it is committed. A channel's schemas share it.
	reading *sync.RWMutex
	// index is the fields that get tags: the channel's own, and those that its ancestors index.
	index     []string
	ancestors []*config.Channel
}

// NewSchema compiles a channel's field definitions.
func NewSchema(p *config.Project, c *config.Channel) (*Schema, error) {
	f := c.MessageFormat()
	set, err := f.Compile(c.Fields)
	if err != nil {
		return nil, err
	}
	s := &Schema{Settings: c, Format: f, set: set, reading: new(sync.RWMutex), index: c.Index, ancestors: p.Ancestors(c.Name)}
	for _, ancestor := range s.ancestors {
		s.index = union(s.index, ancestor.Index)
	}
	if i := set.Index(c.Retention.Field); i >= 0 {
		s.clock = fingerprint(fmt.Sprintf("%q", c.Fields[i].Paths))
		if f.Zone != time.UTC {
			s.clock += "/" + f.Zone.String()
		}
	}
	s.Derivation = fingerprint(fmt.Sprintf("%+v %q %q %q", c.Fields, s.index, c.Refs,
		[]string{c.Format, c.FormatValues["charset"], c.Key, c.Tenant, c.Retention.Field, c.Retention.Hold}))
	if len(c.Fields) > 0 {
		s.Derivation += readingVersion + fingerprint(fmt.Sprintf("%q %s", c.FormatValues, f.Zone))
	}
	return s, nil
}

// readingVersion changes when a release reads other values from the same message, so that stored ones are read again.
const readingVersion = "/2"

func fingerprint(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// definition is the channel's Defined event, given the last.
func (s *Schema) definition(last event.Defined) event.Defined {
	c := s.Settings
	d := event.Defined{Channel: c.Name, Clock: last.Clock, Format: s.Format.Number, Key: c.Key, Tenant: c.Tenant}
	d.KeyPerTenant = c.KeyScope == config.KeyPerTenant
	for _, spec := range c.Fields {
		d.Fields = append(d.Fields, spec.Name)
		d.Types = append(d.Types, fieldType(spec))
	}
	d.Index = append(d.Index, s.index...)
	s.defineInherited(&d, last)
	for _, name := range union(last.FormerFields, last.Fields) {
		if !slices.Contains(d.Fields, name) {
			d.FormerFields = append(d.FormerFields, name)
		}
	}
	d.HadTenant = d.Tenant == "" && (last.HadTenant || last.Tenant != "")
	if s.Format.Zone != time.UTC || last.Zones != nil {
		zone := s.Format.Zone.String()
		earlier := slices.DeleteFunc(slices.Clone(last.Zones), func(name string) bool { return name == zone })
		d.Zones = append(earlier, zone)
	}
	// A channel that was never defined has no message to derive.
	if last.Channel == "" || last.Derivation == s.Derivation {
		d.Derivation, d.Clock = s.Derivation, s.clock
	}
	return d
}

// Reading is what a schema made of one body.
type Reading struct {
	Parsed format.Message
	Fields event.Fields
	Secret event.Secret
	// HoldSaid is set if the hold field was there, whatever it said.
	HoldSaid bool
	// Unparsed says why the body is not of the channel's format, and fault what
	// is wrong with a field. Neither quotes the message.
	Unparsed, fault error
}

// maxKey bounds a record's key, in bytes.
const maxKey = 1024

// Read parses a body, and reads its fields.
func (s *Schema) Read(body []byte) (r Reading) {
	r.Parsed, r.Unparsed = s.Format.Parse(body)
	if r.Unparsed != nil {
		return r
	}
	var values format.Values
	values, r.fault = s.set.Read(r.Parsed)
	s.interpret(values, &r)
	return r
}

func (s *Schema) interpret(values format.Values, r *Reading) {
	c := s.Settings
	r.Fields.Values = make([]event.Field, 0, len(values))
	for i, spec := range c.Fields {
		if len(values[i]) > 0 {
			r.Fields.Values = append(r.Fields.Values, event.Field{
				Name: spec.Name, Values: values[i], Indexed: slices.Contains(s.index, spec.Name),
			})
		}
	}
	faults, _ := errors.AsType[*format.FieldError](r.fault)
	unreadable := func(name string) bool { return faults != nil && faults.Has(name) }

	if tenants := r.Fields.Get(c.Tenant); len(tenants) > 0 {
		r.Secret.Tenant = tenants[0]
	}
	for _, ref := range c.Refs {
		for _, key := range r.Fields.Get(ref.Field) {
			r.Secret.Refs = append(r.Secret.Refs, event.Ref{Channel: ref.Channel, Key: key})
		}
	}
	// In doubt the message is kept: by the latest of several times, by any hold that is true or unreadable.
	for _, text := range r.Fields.Get(c.Retention.Field) {
		at, err := time.Parse(time.RFC3339Nano, text)
		latest := r.Secret.Clock == nil || at.UnixMilli() > *r.Secret.Clock
		if err == nil && !unreadable(c.Retention.Field) && latest {
			r.Secret.Clock = new(at.UnixMilli())
		}
	}
	holds := r.Fields.Get(c.Retention.Hold)
	r.Secret.Hold = slices.Contains(holds, "true") || unreadable(c.Retention.Hold)
	r.HoldSaid = r.Secret.Hold || len(holds) > 0

	switch keys := r.Fields.Get(c.Key); {
	case c.Key == "":
	case len(keys) == 0:
		r.fault = errors.Join(r.fault, fmt.Errorf("the key field %s is missing", c.Key))
	case len(keys) > 1:
		r.fault = errors.Join(r.fault, fmt.Errorf("the key field %s has more than one value", c.Key))
	case len(keys[0]) > maxKey:
		r.fault = errors.Join(r.fault, fmt.Errorf("the key field %s is over %d bytes", c.Key, maxKey))
	default:
		r.Secret.Key = keys[0]
	}
}

// EncodeFields gives nil for fields that hold nothing, so that nothing is sealed.
func EncodeFields(f *event.Fields) []byte {
	if len(f.Values) == 0 && f.Meta == nil && f.Source == "" && f.Lookups == nil && f.Reply == nil && f.ReplyHead == nil {
		return nil
	}
	return event.Marshal(f)
}

func fieldType(spec format.Spec) string { return string(cmp.Or(spec.Type, format.Text)) }

// StoredForms implements projections.StoredForms.
func StoredForms(number event.Format, fieldType, value string, zones []string) []string {
	candidates, types := []*format.Format{formats.Stored(number)}, []format.Type{format.Type(fieldType)}
	var forms []string
	if fieldType == "" {
		candidates, types = formats.All, []format.Type{format.Text, format.Datetime, format.Bool}
		forms = []string{value}
	}
	if len(zones) == 0 {
		zones = []string{"UTC"}
	}
	for _, name := range zones {
		zone, _ := format.LoadZone(name)
		for _, f := range candidates {
			if zone != f.Zone {
				f = f.With(format.Options{Zone: zone})
			}
			for _, t := range types {
				if stored, err := f.Normalize(t, value); err == nil {
					forms = append(forms, stored)
				}
			}
		}
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}

// Refusal says why a body that was read cannot go on, or gives no code. An HL7 message goes
// on without a field that cannot be read, and is then kept, with an alarm.
func (s *Schema) Refusal(r *Reading) (code, cause string) {
	switch {
	case r.Unparsed != nil:
		return fault.CodeUnparsed, r.Unparsed.Error()
	case r.fault != nil && s.Format.Records:
		return fault.CodeBadRecord, strings.ReplaceAll(r.fault.Error(), "\n", "; ")
	}
	return "", ""
}

// Renormalize writes values that an earlier release read, from a message of some format, as they would be read today.
func Renormalize(f *format.Format, secret *event.Secret, fields *event.Fields) {
	today := func(value string) string {
		normal, err := f.Normalize(format.Text, value)
		if err != nil {
			return value
		}
		return normal
	}
	secret.Tenant = today(secret.Tenant)
	fields.Values = slices.Clone(fields.Values)
	for i := range fields.Values {
		values := slices.Clone(fields.Values[i].Values)
		for j, value := range values {
			values[j] = today(value)
		}
		fields.Values[i].Values = values
	}
}
