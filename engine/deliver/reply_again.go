package deliver

import (
	"cmp"

	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/eventlog/event"
	"ebb/projections"
)

// ReplyAgain returns what the sender of a stored message got in place of an acknowledgement, or nil.
// It is for a request that is repeated, and sends nothing.
func (o *Outbox) ReplyAgain(id uint64) (*connector.Reply, error) {
	row, err := o.Store.AppliedRow(id)
	if err != nil || row == nil {
		return nil, err
	}
	if reply, err := o.scriptsReply(row); reply != nil || err != nil {
		return reply, err
	}
	var reply *connector.Reply
	for i := range row.Deliveries {
		d := &row.Deliveries[i]
		switch {
		case !d.Awaited || d.Destination == event.ScriptQueue && d.Status != event.Pending:
			continue
		case d.Status == event.Pending:
			return nil, fault.Errorf(fault.Unavailable, "not-answered-yet", "the first request with this key has no answer yet").
				WithHint("send it again shortly")
		}
		if reply, err = o.storedAnswer(row, d); err != nil || reply.Code != "" {
			break
		}
	}
	return reply, err
}

func (o *Outbox) scriptsReply(row *projections.Row) (*connector.Reply, error) {
	g := pipeline.Generation{Failure: pipeline.Failure{Code: row.Code, Text: row.Code}}
	if row.Dropped == 0 {
		fields, err := o.Store.Fields(row)
		if err != nil {
			return nil, err
		}
		g.Reply, g.ReplyHead = fields.Reply, fields.ReplyHead
		if g.Failure.Text, err = o.Store.Content(row).Error(nil); err != nil {
			return nil, err
		}
	}
	return ReplyOf(&g, o.Replies()), nil
}

func (o *Outbox) storedAnswer(row *projections.Row, d *event.Delivery) (*connector.Reply, error) {
	if row.Dropped != 0 {
		const text = "the answer to the first request with this key is no longer kept"
		return &connector.Reply{Code: "content-dropped", Text: text}, nil
	}
	content := o.Store.Content(row)
	answer, err := content.Answer(d)
	if err != nil {
		return nil, err
	}
	reply := &connector.Reply{}
	if d.Status != event.Delivered {
		reply.Code = cmp.Or(d.Code, "cleared")
		if reply.Text, err = content.Error(d); err != nil {
			return nil, err
		}
	}
	if failedByScript(d) {
		return scriptFailure(reply.Code, reply.Text), nil
	}
	if answer != nil {
		reply.Answer = connector.Answer{Status: answer.Status, Header: answer.Header, Body: answer.Body}
	}
	return reply, nil
}

// failedByScript reports whether a delivery got no output, or its response script refused the receiver's answer.
func failedByScript(d *event.Delivery) bool {
	return !d.HasOutput() || d.Code == fault.CodeRejected || d.Code == codeResponse
}
