package config

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"ebb/engine/config/yamlfile"
)

const defaultHookTimeout = 10 * time.Second

// hooks reads the hooks of a channel, or with channel "" the project's.
func (v Value) hooks(channel string) (hooks []Hook) {
	taken := Names{}
	for _, item := range v.List() {
		b := item.Block("name", "module", "webhook", "options", "events", "timeout")
		h := Hook{
			Name:    b.Get("name").Name(taken),
			Channel: channel,
			Options: json.RawMessage("{}"),
			Events:  b.Get("events").events(channel),
			Timeout: b.Get("timeout").Duration(defaultHookTimeout),
		}
		options := b.Get("options").Doc("Given to the module, as JSON.")
		target, label := b.One("module", "webhook"), "webhook"
		if target.Key == "webhook" {
			h.Webhook = target.Webhook()
			h.Webhook.Timeout = h.Timeout
			options.Refuse("remove it", "is for a module, and this hook is a webhook")
			target = target.Block(webhookKeys...).Get("url")
		} else {
			h.Module, label = target.File(), "module"
		}
		if options.filled() {
			h.Options = options.json()
		}
		if h.Name == "" {
			h.Name = hookName(label, target, options, b.Get("events"))
			taken.Claim(item, h.Name)
		}
		if channel != "" {
			h.Name = channel + "+" + h.Name
		}
		hooks = append(hooks, h)
	}
	return hooks
}

func (v Value) events(channel string) (events []string) {
	if !v.Present() {
		return slices.DeleteFunc(slices.Clone(HookEvents), func(e string) bool { return e == "audit" && channel != "" })
	}
	events = []string{}
	for _, item := range v.Scalars() {
		item.shape.AcceptOnly(HookEvents...)
		event := item.Among(item.Text(), "an event", HookEvents)
		if event == "audit" && channel != "" {
			item.Fail("move this hook to ebb.yaml", "is audit, which a channel's hooks do not get")
		}
		events = append(events, event)
	}
	return events
}

// hookName names a hook after what it does, as written, because the name identifies its cursor.
// Moving the hook in the list, or changing a variable, then never gives it another hook's cursor.
func hookName(label string, target Value, more ...Value) string {
	if label == "module" && target.Present() {
		base := filepath.Base(target.node.Value)
		if base = strings.TrimSuffix(base, filepath.Ext(base)); isName(base) {
			label = base
		}
	}
	sum := sha256.New()
	for _, v := range append(more, target) {
		if v.Present() {
			yamlfile.Hash(sum, v.node)
		}
	}
	return fmt.Sprintf("%.55s-%x", label, sum.Sum(nil)[:4])
}

// json converts a hook's options. Only what JSON itself calls a number becomes one, digit for digit,
// so that 0123 stays as typed.
func (v Value) json() json.RawMessage {
	switch n := v.node; {
	case isEnv(n):
		text, unset := v.scalar()
		v.doc.postpone(unset) // options are where a hook's own secrets go
		return marshal(text)
	case n.Kind == yaml.MappingNode:
		object := map[string]json.RawMessage{}
		for _, e := range v.Entries() {
			object[e.Key] = e.json()
		}
		return marshal(object)
	case n.Kind == yaml.SequenceNode:
		array := []json.RawMessage{}
		for _, item := range v.List() {
			array = append(array, item.json())
		}
		return marshal(array)
	case yamlfile.IsNull(n):
		return json.RawMessage("null")
	case n.Tag == "!!bool":
		return json.RawMessage(strings.ToLower(n.Value))
	case (n.Tag == "!!int" || n.Tag == "!!float") && json.Valid([]byte(n.Value)):
		return json.RawMessage(n.Value)
	default:
		return marshal(n.Value)
	}
}

func marshal[T string | []json.RawMessage | map[string]json.RawMessage](v T) json.RawMessage {
	text, _ := json.Marshal(v) // these types cannot fail
	return text
}
