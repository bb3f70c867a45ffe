package script

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/dop251/goja"

	"ebb/engine/format"
	"ebb/engine/script/bundler"
)

// Input is one message for a script. Nothing in it is changed or kept.
type Input struct {
	Format *format.Format // of Body; its zone is the script's local time
	Output *format.Format // of what the script returns; nil is Format
	Body   []byte
	Parsed format.Message // Body, if the caller has parsed it already

	ID          func() uint64 // called only if the script needs the message's id; nil gives 0
	Channel     string
	Destination string // empty for the channel's own transform
	Source      string // the peer's address, or the file's name
	Received    time.Time
	Meta        map[string]string // what ctx.meta starts as: the first value of each field

	CanReply bool              // the sender is still waiting, so ctx.reply is allowed
	Console  func(line string) // gets console output, which may be content; nil discards it
	// Lookup answers with JSON, or nil for no row. It may block, and be called for several lookups at once, or twice
	// for the same one. Its error ends the run, and is returned as it is.
	Lookup func(context.Context, Lookup) (json.RawMessage, error)
	// IsLocal, which may be nil, says which lookups answer from memory. The script keeps its slot for those.
	IsLocal func(name string) bool
}

// Lookup is one call of ctx.lookup or ctx.lookupAll.
type Lookup struct {
	Name string
	Args json.RawMessage // a string, a number, an object, or null
	All  bool            // the answer is an array of every row
}

// Response is a destination's answer.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Result is what a script made of a message. Meta and Reply are set after ctx.reject too.
type Result struct {
	Outputs [][]byte        // none: the message is filtered. One may share memory with Input.Body
	Meta    json.RawMessage // ctx.meta as a JSON object; nil when the script never touched it, so Input.Meta stands
	Reply   []byte          // what the script gave ctx.reply
	// Addressed is what an imported channel made for each destination, and ReplyHead the rest of its answer over HTTP.
	Addressed []Addressed
	ReplyHead *ReplyHead

	accepted bool
}

// Transform is a transform, a filter or a response script. It is safe for concurrent use.
//
// The error from a run is an *Error if the script failed or rejected the message. Any other is from Input.Lookup, or
// says that the context has ended, and is no fault of the message.
type Transform struct {
	timeout time.Duration
	bundle  *bundle
	pool    pool
	slots   scriptSlots
}

// LoadTransform bundles the script at path and checks that it exports a function. A fault in the script is an *Error.
func LoadTransform(path string) (*Transform, error) {
	b, err := newBundle(path, bundler.TransformModules)
	if err != nil {
		return nil, err
	}
	// This runner is not kept, so that a channel without traffic holds none.
	r := newRunner(b)
	if e := r.watched(limitsFor(TimeLimit, 0), r.start); e != nil {
		return nil, atLoad(e)
	}
	return &Transform{timeout: TimeLimit, bundle: b, slots: newScriptSlots()}, nil
}

// Files lists the absolute path of the script and of every file it imports, sorted.
func (t *Transform) Files() []string { return slices.Clone(t.bundle.files) }

// Run transforms one message.
func (t *Transform) Run(ctx context.Context, in Input) (Result, error) {
	return t.run(ctx, &in, role{(*invocation).message, (*invocation).readOutputs})
}

// Accepts asks a filter about one message. It must return true or false.
func (t *Transform) Accepts(ctx context.Context, in Input) (bool, error) {
	result, err := t.run(ctx, &in, role{(*invocation).message, (*invocation).readVerdict})
	return result.accepted, err
}

// Respond shows a response script a destination's answer. What the script returns is ignored.
func (t *Transform) Respond(ctx context.Context, in Input, response Response) (Result, error) {
	in.Body = response.Body // the memory limit follows its size
	return t.run(ctx, &in, role{
		argument: func(v *invocation) (goja.Value, error) { return v.response(response), nil },
		read:     func(*invocation, goja.Value) error { return nil },
	})
}
