package connector

// Outage keeps a destination's AlarmUndeliverable. It is for one goroutine at a time.
type Outage struct {
	Options DestinationOptions
	raised  bool
}

// Raise gives the alarm its cause, whose text must hold no content and no secret.
func (o *Outage) Raise(cause error) {
	o.Options.Alarm(AlarmUndeliverable, "destination "+o.Options.Name+" cannot deliver: "+cause.Error())
	o.raised = true
}

// End clears the alarm, if this destination raised it. Call it only once the server has answered.
func (o *Outage) End() {
	if o.raised {
		o.Options.Alarm(AlarmUndeliverable, "")
	}
	o.raised = false
}
