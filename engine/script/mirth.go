package script

import (
	"net/http"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"

	"ebb/engine/script/mirth"
)

// Addressed is an output that a channel's transform made for one destination alone, or its failure to make it.
type Addressed struct {
	To   string
	Body []byte
	Err  error // an *Error
}

// ReplyHead is the status and headers of an answer over HTTP.
type ReplyHead struct {
	Status int
	Header http.Header
}

func (r *runner) installMirth() {
	if r.bundle.usesMirth {
		r.define(r.vm.GlobalObject(), "__mirth", func() goja.Value { return mirth.Natives(r.vm, mirthHost{r}) })
	}
}

type mirthHost struct{ *runner }

func (h mirthHost) Body() []byte { return h.current.in.Body }

func (h mirthHost) Received() time.Time { return h.current.in.Received }

func (h mirthHost) Zone() *time.Location { return h.zone }

func (h mirthHost) CanReply() bool { return h.current.in.CanReply }

func (h mirthHost) Reply(body []byte, status int, header http.Header) {
	if len(body) > 0 {
		h.current.result.Reply = body
	}
	if status != 0 {
		h.current.result.ReplyHead = &ReplyHead{status, header}
	}
}

func (h mirthHost) KeepReply() { h.current.repliedToFailure = true }

func (h mirthHost) Deliver(destination string, body []byte) {
	h.address(Addressed{To: destination, Body: body})
}

func (h mirthHost) Fail(destination string, thrown goja.Value) {
	h.address(Addressed{To: destination, Err: h.thrown(thrown, nil)})
}

func (h mirthHost) Summarize(thrown goja.Value) string { return h.thrown(thrown, nil).Summary() }

func (h mirthHost) address(output Addressed) {
	if len(h.current.result.Addressed) >= maxOutputs {
		h.throw("RangeError", "a message may have at most %d outputs", maxOutputs)
	}
	h.capBytes(float64(len(output.Body)))
	h.current.result.Addressed = append(h.current.result.Addressed, output)
}

func (mirthHost) Compile(program *ast.Program) (*goja.Program, error) {
	capConcatenation(program)
	return goja.CompileAST(program, false)
}
