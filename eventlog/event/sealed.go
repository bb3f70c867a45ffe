package event

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
)

// Secret is what the row key seals: all that must outlive content.
type Secret struct {
	Hash   []byte `msgpack:"h,omitempty"` // SHA-256 of the body as received
	Tenant string `msgpack:"t,omitempty"`
	// Tenants are those of the message's ancestors.
	Tenants []string `msgpack:"T,omitempty"`
	Key     string   `msgpack:"k,omitempty"`
	Refs    []Ref    `msgpack:"r,omitempty"`
	Clock   *int64   `msgpack:"c,omitempty"` // the retention rule's field
	Hold    bool     `msgpack:"H,omitempty"`
	// Request is the Idempotency-Key of a request, on its first message, and
	// RequestSize the number of messages that it held.
	Request     string `msgpack:"i,omitempty"`
	RequestSize int    `msgpack:"n,omitempty"`
}

// Ref names a record of a channel.
type Ref struct {
	Channel string `msgpack:"c"`
	Key     string `msgpack:"k"`
}

// Fields is what was read from a message, and what its transform noted.
type Fields struct {
	Values []Field `msgpack:"f,omitempty"`
	// Meta is ctx.meta as JSON, if the transform touched it.
	Meta []byte `msgpack:"m,omitempty"`
	// Added is those of Values that cannot be read from the body again.
	Added []Field `msgpack:"a,omitempty"`
	// Source, Lookups and Reply are ctx.source, what the scripts were told, and what they gave ctx.reply.
	Source  string   `msgpack:"s,omitempty"`
	Lookups []Lookup `msgpack:"l,omitempty"`
	Reply   []byte   `msgpack:"r,omitempty"`
	// ReplyHead is the HTTP status and headers that a script chose for Reply.
	ReplyHead *Answer `msgpack:"R,omitempty"`
}

// Field is one field's values.
type Field struct {
	Name    string   `msgpack:"n"`
	Values  []string `msgpack:"v"`
	Indexed bool     `msgpack:"i,omitempty"`
}

// Get returns the values of one field.
func (f Fields) Get(name string) []string {
	for _, field := range f.Values {
		if field.Name == name {
			return field.Values
		}
	}
	return nil
}

// Noted returns ctx.meta as a JSON object: what the transform left, or else each field's first value.
func (f Fields) Noted() json.RawMessage {
	if f.Meta != nil {
		return f.Meta
	}
	meta, _ := json.Marshal(f.First()) // strings always encode
	return meta
}

// First returns the first value of each field that has one.
func (f Fields) First() map[string]string {
	first := make(map[string]string, len(f.Values))
	for _, field := range f.Values {
		if len(field.Values) > 0 {
			first[field.Name] = field.Values[0]
		}
	}
	return first
}

// Selector picks messages for a hold or a purge: all that is set must match.
type Selector struct {
	Message uint64 `msgpack:"m,omitempty"`
	Channel string `msgpack:"c,omitempty"`
	Tenant  string `msgpack:"t,omitempty"`
	Where   []Term `msgpack:"w,omitempty"`
}

// Term asks for a field to have a value.
type Term struct {
	Field string `msgpack:"f"`
	Value string `msgpack:"v"`
}

// Marshal encodes a value that is about to be sealed.
func Marshal[T Secret | Fields | Selector](v *T) []byte {
	data, _ := msgpack.Marshal(v) // these types always encode
	return data
}

// msgpack's own decoder of lists allocates several times for each, and every replay and scan reads these two.
func init() {
	boundDecoding(reflect.TypeFor[Secret]())
	boundDecoding(reflect.TypeFor[Fields]())
}

// Unmarshal reverses Marshal.
func Unmarshal[T Secret | Fields | Selector](data []byte) (v T, err error) {
	err = msgpack.Unmarshal(data, &v)
	return v, err
}

// Lookup is a question that a script asked, and its answer. Both are JSON, and no answer is nil.
type Lookup struct {
	Name   string          `msgpack:"n" json:"name"`
	Args   json.RawMessage `msgpack:"a" json:"args"`
	All    bool            `msgpack:"l,omitempty" json:"all,omitempty"`
	Answer json.RawMessage `msgpack:"r,omitempty" json:"answer"`
}

// Answer is what a receiver said to a delivery.
type Answer struct {
	Status int                 `msgpack:"s,omitempty" json:"status,omitempty"` // of HTTP
	Header map[string][]string `msgpack:"h,omitempty" json:"headers,omitempty"`
	Body   []byte              `msgpack:"b,omitempty" json:"body"`
}

// Encode gives the bytes that are sealed.
func (a Answer) Encode() []byte {
	data, _ := msgpack.Marshal(&a) // it always encodes
	return data
}

// DecodeAnswer reverses Encode.
func DecodeAnswer(data []byte) (a Answer, err error) {
	err = msgpack.Unmarshal(data, &a)
	return a, err
}

// AllTenants returns the message's tenant, and then those of its ancestors that differ.
func (s Secret) AllTenants() []string {
	others := slices.DeleteFunc(slices.Clone(s.Tenants), func(tenant string) bool { return tenant == s.Tenant })
	if s.Tenant == "" {
		return others
	}
	return append([]string{s.Tenant}, others...)
}
