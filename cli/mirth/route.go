package mirth

import "slices"

// target finds the channel with an id or a name of Mirth's, among those imported now or before.
func (c *channel) target(where, key string) *channel {
	at := slices.IndexFunc(c.project.known, func(other *channel) bool { return other.id == key || other.Source == key })
	if at < 0 {
		c.todo(where, "it writes to the channel %s, which is not in the export: "+
			"import the two together, or add a `channel` destination", key)
		return nil
	}
	target := c.project.known[at]
	if target.reaches(c) {
		c.todo(where, "it writes to %s, and messages come back from there, which Ebb refuses: break the circle", target.Name)
		return nil
	}
	c.targets = append(c.targets, target)
	return target
}

func (c *channel) reaches(other *channel) bool {
	seen := map[*channel]bool{c: true}
	for queue := []*channel{c}; len(queue) > 0; queue = queue[1:] {
		for _, next := range queue[0].targets {
			if !seen[next] {
				seen[next] = true
				queue = append(queue, next)
			}
		}
	}
	return seen[other]
}

// route adds a destination for a channel that a script routes messages to.
func (c *channel) route(where, key string) {
	if c.routes.has(key) {
		return
	}
	if target := c.target(where, key); target != nil {
		name := c.names.claim(slug("to "+target.Name, ""), "-")
		c.routes.set(key, name)
		settings := append(object{{"name", name}, {"channel", target.Name}}, c.converts(target.format)...)
		c.routed = append(c.routed, settings)
		c.note("router gives a message to %s once this one is stored, and returns no answer.", target.Name)
	}
}

// sendAlerts gives the text of alerts.sendAlert a destination, where it is kept with the message.
func (c *channel) sendAlerts(where string) {
	if c.project.alerts > 0 {
		c.todo(where, "it raises an alert, and Mirth's alerts were not imported: "+
			"make the destination alerts an smtp or http one")
	}
	if c.transform.has("alerts") {
		return
	}
	name := c.names.claim("alerts", "-")
	c.transform.set("alerts", name)
	c.routed = append(c.routed,
		object{{"name", name}, {"format", "raw"}, {"script", "../../" + c.project.addShared(noOpScript, noOpCode)}})
	c.note("alerts.sendAlert gives its text to the destination %s, which only records it. If an alert in Mirth sent it on, "+
		"make that an smtp or http destination.", name)
}
