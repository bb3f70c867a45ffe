package pipeline

import (
	"context"
	"encoding/json"

	"github.com/tidwall/gjson"

	"ebb/engine/connector"
	"ebb/engine/script"
)

// Responds reports whether a destination has a response script.
func (l *Pipeline) Responds(destination string) bool { return l.responseScript(destination) != nil }

func (l *Pipeline) responseScript(destination string) *script.Transform {
	for _, b := range l.branches {
		if b.name == destination {
			return b.response
		}
	}
	return nil
}

// DeliveryInput is what a script is told when a delivery is made. Its lookups are not recorded.
func (l *Pipeline) DeliveryInput(destination string, d connector.Delivery) script.Input {
	asked := &answers{pipeline: l, anyNamed: true}
	return script.Input{
		Format: l.format, ID: func() uint64 { return d.Message }, Channel: l.Settings.Name, Destination: destination,
		Source: d.Source, Received: d.Received, Meta: d.Meta, Lookup: asked.ask, IsLocal: l.isLocal,
	}
}

// Respond shows a destination's answer to its response script. It returns what the script changed in ctx.meta.
func (l *Pipeline) Respond(
	ctx context.Context, destination string, d connector.Delivery, answer connector.Answer,
) (map[string]json.RawMessage, error) {
	result, err := l.responseScript(destination).Respond(ctx, l.DeliveryInput(destination, d), script.Response(answer))
	changed := map[string]json.RawMessage{}
	for key, value := range gjson.ParseBytes(result.Meta).ForEach {
		if before, had := d.Meta[key.Str]; !had || before != value.String() {
			changed[key.Str] = json.RawMessage(value.Raw)
		}
	}
	return changed, err
}
