package script

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/dop251/goja"
	"golang.org/x/sync/errgroup"
)

// pendingLookup is a lookup whose promise the script holds.
type pendingLookup struct {
	Lookup
	resolve func(any) error
}

func (v *invocation) lookup(call goja.FunctionCall, all bool) goja.Value {
	request := Lookup{Name: (&arguments{v.machine, call}).Text(0, "a lookup's name"), Args: []byte("null"), All: all}
	if v.in.Lookup == nil {
		v.throw("Error", "there is no lookup called %s: declare it under `lookups` in channel.yaml or ebb.yaml",
			request.Name)
	}
	if len(call.Arguments) > 1 {
		text := v.toJSON(call.Argument(1))
		if !goja.IsString(text) {
			v.throw("TypeError", "argument 2 must be a key or an object of arguments, not %s", typeName(call.Argument(1)))
		}
		request.Args = []byte(text.String())
	}
	v.lookupCount++
	if v.lookupCount > maxLookups {
		v.throw("RangeError", "a script may make at most %d lookups for one message", maxLookups)
	}
	promise, resolve, _ := v.vm.NewPromise()
	pending := pendingLookup{request, resolve}
	if v.answerLocally(pending) {
		return v.vm.ToValue(promise)
	}
	v.lookups = append(v.lookups, pending)
	if v.onLookup != nil {
		v.onLookup(v)
	}
	return v.vm.ToValue(promise)
}

// answerLocally answers a lookup from memory at once. One that fails is asked again later, and that error ends the run.
func (v *invocation) answerLocally(p pendingLookup) (answered bool) {
	if v.in.IsLocal == nil || !v.in.IsLocal(p.Name) {
		return false
	}
	answer, err := v.in.Lookup(context.Background(), p.Lookup)
	return err == nil && v.resolveLookup(p, answer) == nil
}

// resolveLookups gives the script its answers in the order it asked, so that the result does not depend on timing.
func (v *invocation) resolveLookups(answers []json.RawMessage) error {
	pending := v.lookups
	v.lookups = nil
	for i, p := range pending {
		if err := v.resolveLookup(p, answers[i]); err != nil {
			return err
		}
	}
	return nil
}

func (v *invocation) resolveLookup(p pendingLookup, answer json.RawMessage) error {
	if len(answer) == 0 || bytes.Equal(answer, []byte("null")) {
		if p.All {
			return p.resolve(v.vm.NewArray())
		}
		return p.resolve(goja.Null())
	}
	value, err := v.fromJSON(answer)
	if err != nil {
		return v.unreadable(fmt.Errorf("the answer of lookup %s: %w", p.Name, err))
	}
	return p.resolve(value)
}

// lookUp asks for all the lookups that a script is waiting on.
func (j *job) lookUp(ctx context.Context, pending []pendingLookup) ([]json.RawMessage, error) {
	answers := make([]json.RawMessage, len(pending))
	if len(pending) == 1 {
		var err error
		answers[0], err = j.in.Lookup(ctx, pending[0].Lookup)
		return answers, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxWorkers)
	lookUp := j.in.Lookup
	for i, p := range pending {
		group.Go(func() (err error) {
			answers[i], err = lookUp(ctx, p.Lookup)
			return err
		})
	}
	return answers, group.Wait()
}
