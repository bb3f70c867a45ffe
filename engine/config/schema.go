package config

import (
	"gopkg.in/yaml.v3"

	"ebb/engine/config/schema"
)

// ProjectSchema returns the JSON Schema of ebb.yaml, for editors. Load checks more than it can say.
func ProjectSchema() []byte {
	return schema.NewSurvey(surveyPass).Project.Document("Ebb project (ebb.yaml)")
}

// ChannelSchema returns the JSON Schema of channel.yaml.
func ChannelSchema() []byte {
	return schema.NewSurvey(surveyPass).Channel.Document("Ebb channel (channel.yaml)")
}

// surveyPass runs every reader once, with no files. Package schema says how that finds what they accept.
func surveyPass(s *schema.Survey) {
	l := newLoader("/")
	l.survey = s
	l.readProject()
	l.readChannel("channel")
}

// surveyNode is the node of every setting that is present in a survey.
var surveyNode = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str"}

// surveyChild returns a value below v in a survey.
func (v Value) surveyChild(key string, shape *schema.Shape) Value {
	child := v.child(key, surveyNode, v.line)
	child.shape = shape
	return child
}

// surveyBlock leaves out every key the first time, so that only the keys that are always required are noted as such.
func (v Value) surveyBlock(keys []string) Block {
	b := Block{Value: v}
	shapes := v.shape.Properties(keys)
	empty := v.shape.Visits("keys") == 0
	for _, key := range keys {
		child := v.surveyChild(key, shapes[key])
		if empty {
			child.node = nil
		}
		b.set = append(b.set, child)
	}
	return b
}

// Doc gives the setting its description in the schema.
func (v Value) Doc(description string) Value {
	if v.shape != nil {
		v.shape.Description = description
	}
	return v
}
