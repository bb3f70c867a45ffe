package receive

import (
	"context"
	"errors"
	"slices"

	"ebb/engine/access"
	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/format"
	"ebb/eventlog/event"
)

// A body that is sent as a file is stored this much at a time.
const (
	sendMessages = 2000
	sendRecords  = 20000 // where a bad record refuses them all
	sendBytes    = 4 << 20
)

// maxTogether bounds the memory that one commit's messages take while they are prepared.
const maxTogether = 100_000

// Send stores the messages of a request.
func (box *Inbox) Send(ctx context.Context, caller access.Caller, req SendRequest) (result SendResult, err error) {
	messageFormat := box.channel.Settings().MessageFormat()
	strict, most := !req.AsFile, sendMessages
	if req.StrictRecords && messageFormat.Records {
		strict, most = true, sendRecords
	}
	in := intake{Batch: connector.Batch{Strict: strict, IdempotencyKey: req.IdempotencyKey}, caller: caller}
	in.byHand = caller.Role != access.Writer
	refuse := func(position uint64, code, message string) {
		result.Refused = append(result.Refused, fault.Fault{ID: position, Code: code, Message: message})
	}
	size, position := 0, 0
	var positions []uint64 // of in.Messages
	store := func() error {
		before := len(result.IDs)
		r, err := box.receive(ctx, in)
		for i := range r.arrivals {
			if r.arrivals[i].tenantClosed {
				refuse(positions[i], errTenantClosed.Code, errTenantClosed.Message)
			}
		}
		if declined, ok := errors.AsType[*connector.Declined](err); ok {
			for i, refusal := range declined.Refusals {
				if refusal == nil {
					result.IDs = append(result.IDs, r.ids[i])
				} else {
					refuse(positions[i], refusal.Code, refusal.Message)
				}
			}
			r = receipt{}
		} else if err != nil && strict && positions[0] > 1 {
			cause := fault.From(err)
			return fault.Errorf(cause.Kind, cause.Code, "counting record %d as 1, %s", positions[0], cause.Message).
				WithHint(cause.Hint)
		} else if err != nil {
			return err
		}
		result.IDs = append(result.IDs, r.ids...)
		// A closed tenant's messages have no id.
		stored := slices.DeleteFunc(result.IDs[before:], func(id uint64) bool { return id == 0 })
		result.IDs = result.IDs[:before+len(stored)]
		result.Repeated = r.repeated
		for i := range r.arrivals {
			if a := &r.arrivals[i]; a.Outcome == event.Failed && !r.repeated {
				result.Failed = append(result.Failed, fault.Fault{ID: a.id, Code: a.Failure.Code, Message: a.Failure.Summary})
			}
		}
		caller.Progress("sending", int64(len(result.IDs)), 0)
		in.Messages, positions, size = nil, nil, 0
		return nil
	}
	note := func(text string) { result.Notes = append(result.Notes, text) }
	for body, err := range messageFormat.Split(req.Body, box.Settings.Current().Limits.MaxMessage, note) {
		position++
		_, tooLarge := errors.AsType[*format.TooLargeError](err)
		_, badRecord := errors.AsType[*format.RecordError](err)
		_, incomplete := errors.AsType[*format.IncompleteError](err)
		switch {
		case incomplete && !strict:
			refuse(uint64(position), fault.CodeUnparsed, err.Error())
			continue
		case tooLarge && !strict:
			refuse(uint64(position), fault.CodeTooLarge, err.Error())
			continue
		case tooLarge:
			err = fault.Errorf(fault.TooLarge, fault.CodeTooLarge, "%v", err).
				WithHint("raise limits.maxMessage, or send less")
			return result, stoppedAfter(len(result.IDs), err)
		case (badRecord || incomplete) && strict:
			err = fault.Errorf(fault.Usage, fault.CodeUnparsed, "%v", err).
				WithHint("mend it and send the request again: nothing of it was stored")
			return result, stoppedAfter(len(result.IDs), err)
		case err != nil && !badRecord:
			return result, stoppedAfter(len(result.IDs), err)
		}
		in.Messages = append(in.Messages, body)
		positions = append(positions, uint64(position))
		size += len(body)
		if len(in.Messages) > maxTogether {
			return result, fault.Errorf(fault.TooLarge, fault.CodeTooLarge,
				"a request that is stored all or none holds at most %d messages", maxTogether).
				WithHint("send it in parts")
		}
		if req.AsFile && req.IdempotencyKey == "" && (len(in.Messages) == most || size >= sendBytes) {
			if err := store(); err != nil {
				return result, stoppedAfter(len(result.IDs), err)
			}
		}
	}
	if position == 0 {
		return result, fault.Errorf(fault.Usage, "empty", "there is no message in what was sent").
			WithHint("check that the file or the request body is not empty")
	}
	if len(in.Messages) > 0 {
		err = stoppedAfter(len(result.IDs), store())
	}
	return result, err
}

// stoppedAfter tells the sender of a file how much of it is stored.
func stoppedAfter(stored int, err error) error {
	if err == nil || stored == 0 {
		return err
	}
	cause := fault.From(err)
	hint := cause.Hint
	if cause.Kind == fault.Usage {
		hint = "mend it, and send only what was not stored"
	}
	return fault.Errorf(cause.Kind, cause.Code, "%s; the first %d messages were stored", cause.Message, stored).WithHint(hint)
}
