package schema

import (
	"encoding/json"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

// VariableName is the pattern of the name in { env: NAME }.
const VariableName = `^[A-Za-z_][A-Za-z0-9_]*$`

// The forms of a scalar.
var (
	Text     = jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
	Name     = jsonschema.Schema{Types: []string{"string", "integer"}, Pattern: `^[A-Za-z0-9-][A-Za-z0-9_.-]{0,63}$`}
	Boolean  = jsonschema.Schema{Enum: []any{true, false, "true", "false", "yes", "no", "on", "off"}}
	Period   = jsonschema.Schema{Type: "string", Pattern: `^([0-9]+ *[A-Za-z]+|[Ff]orever|FOREVER)$`}
	Duration = jsonschema.Schema{Types: []string{"string", "integer"}, Pattern: `^([0-9.]+ *[A-Za-z]+)+$`, Maximum: new(0.0)}
	Size     = jsonschema.Schema{Types: []string{"string", "integer"}, Pattern: `^[0-9.]+ *[A-Za-z]*$`}
)

// Integer is the form of a whole number from least to most.
func Integer(least, most int) jsonschema.Schema {
	return jsonschema.Schema{
		Types: []string{"integer", "string"}, Pattern: `^[0-9]+$`, Minimum: new(float64(least)), Maximum: new(float64(most)),
	}
}

func nothing() *jsonschema.Schema { return &jsonschema.Schema{Not: &jsonschema.Schema{}} }

// Document returns the JSON Schema of a file that has this shape.
func (s *Shape) Document(title string) []byte {
	root := s.schema()
	root.Schema, root.Title = "https://json-schema.org/draft/2020-12/schema", title
	root.Defs = map[string]*jsonschema.Schema{"env": {
		Description:          "Reads the value from an environment variable.",
		Type:                 "object",
		Properties:           map[string]*jsonschema.Schema{"env": {Type: "string", Pattern: VariableName}},
		Required:             []string{"env"},
		AdditionalProperties: nothing(),
	}}
	text, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic(err) // no input goes into a schema
	}
	return append(text, '\n')
}

func (s *Shape) schema() *jsonschema.Schema {
	var forms []*jsonschema.Schema
	if s.scalar != nil {
		forms = append(forms, s.scalar, &jsonschema.Schema{Ref: "#/$defs/env"})
	}
	if s.item != nil {
		forms = append(forms, &jsonschema.Schema{Type: "array", Items: s.item.schema()})
	}
	if s.entry != nil {
		forms = append(forms, &jsonschema.Schema{Type: "object", AdditionalProperties: s.entry.schema()})
	}
	if s.properties != nil {
		forms = append(forms, s.blockSchema())
	}
	result := &jsonschema.Schema{AnyOf: forms}
	if len(forms) == 1 {
		result = forms[0]
	}
	result.Description, result.Default = s.Description, s.fallback
	return result
}

func (s *Shape) blockSchema() *jsonschema.Schema {
	block := &jsonschema.Schema{
		Type: "object", Properties: map[string]*jsonschema.Schema{}, PropertyOrder: s.keys, AdditionalProperties: nothing(),
	}
	for _, key := range s.keys {
		block.Properties[key] = s.properties[key].schema()
		if slices.Contains(s.OneOf, key) {
			block.OneOf = append(block.OneOf, &jsonschema.Schema{Required: []string{key}})
		} else if s.properties[key].Required {
			block.Required = append(block.Required, key)
		}
	}
	return block
}
