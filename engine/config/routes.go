package config

import (
	"slices"

	"ebb/engine/format"
	"ebb/engine/format/formats"
)

// FormatFor returns the format of what a destination is sent.
func (c *Channel) FormatFor(d Destination) *format.Format {
	if d.Format == "" || (d.Format == c.Format && len(d.FormatValues) == 0) {
		return c.MessageFormat()
	}
	return formats.Named(d.Format).With(format.Options{Values: d.FormatValues, Zone: c.Zone})
}

// OutputFormat returns the format of what the channel's own transform returns. That is the channel's, unless
// every destination takes it as it is and has one other format.
func (c *Channel) OutputFormat() *format.Format {
	differs := func(d Destination) bool { return d.Transform != "" || d.Format != c.Destinations[0].Format }
	if c.Transform == "" || len(c.Destinations) == 0 || slices.ContainsFunc(c.Destinations, differs) {
		return c.MessageFormat()
	}
	return c.FormatFor(c.Destinations[0])
}

// Ancestors returns the channels whose messages reach a channel through `channel` destinations, each once.
func (p *Project) Ancestors(name string) (all []*Channel) {
	for next := []string{name}; len(next) > 0; next = next[1:] {
		for _, c := range p.Channels {
			feeds := slices.ContainsFunc(c.Destinations, func(d Destination) bool { return d.Channel == next[0] })
			if feeds && !slices.Contains(all, c) {
				all = append(all, c)
				next = append(next, c.Name)
			}
		}
	}
	return all
}

// checkRoutes runs once every channel has been read. items are the channel's `destinations`.
func (c *Channel) checkRoutes(p *Project, items []Value) {
	var names []string
	for _, other := range p.Channels {
		names = append(names, other.Name)
	}
	for i := range c.Destinations {
		d := &c.Destinations[i]
		if target := p.Channel(items[i].Among(d.Channel, "a channel of the project", names)); target != nil {
			c.checkHandOver(p, d, target, items[i])
		}
	}
	for i, d := range c.Destinations {
		made := c.OutputFormat().Name
		if d.Format != "" && d.Format != made && d.Format != "raw" && d.Transform == "" && made != "raw" {
			items[i].Fail("give it a `transform` that returns "+d.Format, "takes %s, and would be sent %s", d.Format, made)
		}
	}
}

func (c *Channel) checkHandOver(p *Project, d *Destination, target *Channel, item Value) {
	switch {
	case target == c || slices.Contains(p.Ancestors(c.Name), target):
		item.Fail("remove one `channel` destination of the cycle",
			"leads to channel %s and from there back to %s, so a message would go round without end", target.Name, c.Name)
	case c.Storage == StorageNone || target.Storage == StorageNone:
		item.Fail("give both channels `storage: { content: keep }` or dropAfterDelivery",
			"leads to channel %s, and one of the two stores no content", target.Name)
	case d.Response != "":
		item.Fail("remove `response`", "is a channel, which gives no answer")
	case d.Format != "" && d.Format != target.Format:
		item.Fail("remove `format`", "has the format %s, and channel %s takes %s", d.Format, target.Name, target.Format)
	}
	d.Format, d.FormatValues = target.Format, target.FormatValues
}
