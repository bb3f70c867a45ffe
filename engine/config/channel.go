package config

import (
	"time"

	"ebb/engine/config/calendar"
	"ebb/engine/format"
	"ebb/retention"
)

// Channel is one channel.yaml, with what it inherits from the project.
type Channel struct {
	Name   string
	Dir    string // channels/<Name>
	File   File   // its channel.yaml
	Format string // one of formats.Names
	// FormatWritten tells `format: hl7` from a setting that is not there.
	FormatWritten bool
	// FormatValues are the format's own settings, such as charset.
	FormatValues map[string]string
	Zone         *time.Location // the project's

	Source       *Source          // nil: fed only through the API and `ebb send`
	Expect       *calendar.Expect // `source.expect`, or nil
	Transform    string           // path of the script, or ""
	Destinations []Destination
	Hooks        []Hook

	Fields []format.Spec // in the file's order
	Index  []string      // names of Fields
	Key    string        // the name of a field, or ""
	Tenant string        // the name of a field, or ""
	Refs   []Ref
	// KeyScope is "channel" or KeyPerTenant, or "" if it is not written.
	KeyScope string

	Retention retention.Rule
	// Written is the channel's own `retention:`, before it inherits.
	Written retention.Rule
	Storage Storage
	Origins Origins

	sections map[string]any // by key; see Section
}

// KeyPerTenant is the KeyScope under which two tenants can use one key.
const KeyPerTenant = "tenant"

// Ref says that the values of Field are keys of records in Channel.
type Ref struct {
	Field   string
	Channel string
}
