package admin

import (
	"encoding"
	"encoding/json"
	"path"
	"reflect"
	"strings"

	"ebb/engine/channel"
	"ebb/engine/search"
	"ebb/eventlog/audit"
)

// A schema is in OpenAPI 3.0's dialect, which stock generators read and JSON Schema libraries do not write.
type schema struct {
	Ref         string                  `json:"$ref,omitempty"`
	AllOf       []*schema               `json:"allOf,omitempty"`
	Type        string                  `json:"type,omitempty"`
	Format      string                  `json:"format,omitempty"`
	Description string                  `json:"description,omitempty"`
	Nullable    bool                    `json:"nullable,omitempty"`
	Enum        []channel.ChannelAction `json:"enum,omitempty"`
	Items       *schema                 `json:"items,omitempty"`
	Properties  map[string]*schema      `json:"properties,omitempty"`
	Required    []string                `json:"required,omitempty"`
	Additional  any                     `json:"additionalProperties,omitempty"` // false, or a *schema
}

const schemaPath = "#/components/schemas/"

// schemas collects a named schema for each struct type that it is asked about.
type schemas struct {
	byName map[string]*schema
	names  map[reflect.Type]string
}

func newSchemas() schemas {
	return schemas{byName: map[string]*schema{}, names: map[reflect.Type]string{}}
}

// fixedSchemas are for types whose JSON their fields do not show.
var fixedSchemas = map[reflect.Type]schema{
	timeType: {Type: "string", Format: "date-time"},
	reflect.TypeFor[search.Time](): {
		Type: "string", Description: "A date, a date and time, or a period ago such as 7d.",
	},
	reflect.TypeFor[search.Until](): {
		Type: "string", Description: "A date, which includes that day, a date and time, or a period ago such as 7d.",
	},
	reflect.TypeFor[search.Future](): {
		Type: "string", Description: "A date, a date and time, or a period from now such as 7d.",
	},
	reflect.TypeFor[search.Match]():          {Type: "string", Description: "FIELD=VALUE."},
	reflect.TypeFor[channel.ChannelAction](): {Type: "string", Enum: channel.ChannelActions},
	reflect.TypeFor[[]byte]():                {Type: "string", Format: "byte"},
	reflect.TypeFor[json.RawMessage]():       {},
	reflect.TypeFor[audit.Value]():           {},
}

func (all schemas) of(t reflect.Type) *schema {
	if s, ok := fixedSchemas[t]; ok {
		return &s
	}
	if t.Kind() != reflect.Pointer && t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return &schema{Type: "string"}
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return all.of(t.Elem())
	case t.Kind() == reflect.Bool:
		return &schema{Type: "boolean"}
	case t.Kind() == reflect.String:
		return &schema{Type: "string"}
	case zero.CanInt(), zero.CanUint():
		return &schema{Type: "integer", Format: "int64"}
	case zero.CanFloat():
		return &schema{Type: "number", Format: "double"}
	case t.Kind() == reflect.Slice:
		return &schema{Type: "array", Items: all.of(t.Elem())}
	case t.Kind() == reflect.Map:
		return &schema{Type: "object", Additional: all.of(t.Elem())}
	}
	return all.named(t)
}

func (all schemas) named(t reflect.Type) *schema {
	if all.names[t] == "" {
		all.define(t)
	}
	return &schema{Ref: schemaPath + all.names[t]}
}

// define names a type of the engine as Go does. Any other, or one whose name is taken, gets its package's name too.
func (all schemas) define(t reflect.Type) {
	name := capital(t.Name())
	if !strings.HasPrefix(t.PkgPath(), "ebb/engine/") || all.byName[name] != nil {
		name = capital(path.Base(t.PkgPath())) + name
	}
	s := &schema{Type: "object", Properties: map[string]*schema{}}
	all.names[t] = name
	all.byName[name] = s
	for _, f := range reflect.VisibleFields(t) {
		if f.IsExported() && !f.Anonymous && f.Tag.Get("json") != "-" {
			all.addProperty(s, f, throughPointer(t, f))
		}
	}
	if t == reflect.TypeFor[audit.Entry]() {
		s.Properties["channel"].Nullable = true
		s.Properties["message"].Nullable = true
	}
}

// throughPointer reports whether a field is promoted from an embedded pointer, and so absent when that is nil.
func throughPointer(t reflect.Type, f reflect.StructField) bool {
	return len(f.Index) > 1 && t.Field(f.Index[0]).Type.Kind() == reflect.Pointer
}

// ofParams describes parameters as the keys of one object.
func (all schemas) ofParams(params binding) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}, Additional: false}
	for _, p := range params {
		switch {
		case p.isRecord():
			s.Properties[p.name] = opaque(typeJSON)
			s.Required = append(s.Required, p.name)
		case p.required():
			s.Properties[p.name] = all.of(p.Type)
			s.Required = append(s.Required, p.name)
		case p.in != inHeader:
			all.addProperty(s, p.StructField, false)
		}
	}
	return s
}

func (all schemas) addProperty(object *schema, f reflect.StructField, optional bool) {
	name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
	always := !optional && !strings.Contains(options, "omit")
	nullable := always && f.Type.Kind() == reflect.Pointer
	s := all.of(f.Type)
	if s.Ref != "" && nullable {
		// Whatever stands beside a $ref is ignored.
		s = &schema{AllOf: []*schema{s}}
	}
	if s.Ref == "" {
		s.Nullable = nullable
		s.Description = strings.TrimSpace(f.Tag.Get("doc") + " " + s.Description)
	}
	object.Properties[name] = s
	if always {
		object.Required = append(object.Required, name)
	}
}

func capital(s string) string { return strings.ToUpper(s[:1]) + s[1:] }
