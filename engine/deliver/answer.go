package deliver

import (
	"context"
	"maps"
	"net/http"

	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/engine/project"
	"ebb/eventlog/event"
	"ebb/projections"
)

// connectorDelivery is a job as its destination is given it.
func (o *Outbox) connectorDelivery(settings config.Destination, j job) (connector.Delivery, error) {
	d := connector.Delivery{
		Message: j.row.ID, N: j.delivery.N, Generation: j.delivery.Replays + 1, Attempts: j.delivery.Attempts,
		Body: j.body,
	}
	if !settings.UsesMeta && settings.Response == "" {
		return d, nil
	}
	fields, err := o.Store.Fields(j.row)
	if err != nil {
		return d, err
	}
	own, err := o.Store.Content(j.row).Meta(j.delivery)
	d.Received = projections.Time(j.row.Received)
	d.Source = fields.Source
	d.Meta = pipeline.WithNoted(pipeline.MetaOf(&fields), own)
	return d, err
}

// newAttempt is what a destination said, once its response script has seen the answer. It is Pending if it may be tried again.
func (o *Outbox) newAttempt(settings config.Destination, j job, given connector.Delivery, outcome connector.Outcome) attempt {
	d := j.delivery
	a := attempt{row: j.row, count: d.Attempts + 1, text: outcome.Text, retryAfter: outcome.RetryAfter}
	a.Attempted = event.Attempted{ID: j.row.ID, Destination: d.Destination, N: d.N, Status: event.Pending, Code: outcome.Code}
	if answer := outcome.Answer; answer.Status != 0 || len(answer.Body) > 0 {
		a.answer = event.Answer{Status: answer.Status, Header: withoutCredentials(answer.Header), Body: answer.Body}.Encode()
	}
	switch outcome.Status {
	case connector.Delivered:
		a.Status, a.text = event.Delivered, ""
	case connector.Rejected:
		a.Status = event.Failed
	}
	if settings.Response != "" && outcome.Settled() && (a.answer != nil || a.Status == event.Delivered) {
		o.respond(&a, given, outcome.Answer)
	}
	return a
}

// withoutCredentials leaves out the headers that would let whoever reads a message act as Ebb.
func withoutCredentials(header http.Header) http.Header {
	header = maps.Clone(header)
	delete(header, "Set-Cookie")
	delete(header, "Authorization")
	return header
}

// codeResponse is the code of a delivery whose response script threw.
const codeResponse = "response"

// respond runs a response script, which can note something or fail a delivery that the receiver took.
func (o *Outbox) respond(a *attempt, given connector.Delivery, answer connector.Answer) {
	scripts, err := o.channel.Pipeline()
	if err == nil && scripts.Responds(a.Destination) {
		// The receiver has the message, so a stop must not keep its answer from being recorded.
		a.noted, err = scripts.Respond(context.Background(), a.Destination, given, answer)
	}
	if err == nil || a.Status != event.Delivered {
		return
	}
	why := pipeline.FailureOf(err)
	a.Status, a.Code, a.text = event.Failed, why.Code, why.Text
	if why.Code != fault.CodeRejected {
		a.Code = codeResponse
		a.text = "the receiver took it, and the response script failed: " + why.Text
	}
}

// notedFields returns, for each attempt whose response script noted something, its message's fields with that.
// The caller holds completing, and is inside BetweenDecisions.
func (o *Outbox) notedFields(attempts []attempt) (encoded [][]byte, err error) {
	encoded = make([][]byte, len(attempts))
	s := o.Settings.Current().Schema(o.name)
	var fields event.Fields
	var fieldsOf uint64
	for i, a := range attempts {
		if len(a.noted) == 0 || s == nil {
			continue
		}
		if fieldsOf != a.ID {
			row, err := o.Store.AppliedRow(a.ID)
			if err != nil {
				return nil, err
			}
			if row == nil || row.Dropped != 0 {
				continue
			}
			if fields, err = o.Store.Fields(row); err != nil {
				return nil, err
			}
			fieldsOf = a.ID
		}
		s.NoteLater(&fields, a.noted)
		encoded[i] = project.EncodeFields(&fields)
	}
	return encoded, nil
}
