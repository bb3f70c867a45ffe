package config

import _ "embed"

// ProjectSchema is the JSON Schema of ebb.yaml, for editors. Load checks more than it can say.
//
//go:embed ebb.schema.json
var ProjectSchema []byte

// ChannelSchema is the JSON Schema of channel.yaml.
//
//go:embed channel.schema.json
var ChannelSchema []byte
