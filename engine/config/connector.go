package config

import (
	"fmt"
	"strings"
	"time"
)

func (v value) source(channel string) *Source {
	if !v.present() {
		return nil
	}
	switch kind := v.block("mllp", "http", "file").one("mllp", "http", "file"); kind.key {
	case "mllp":
		b := kind.block(endpointKeys("maxConnections", "idleTimeout", "ack")...)
		return &Source{MLLP: &MLLPSource{Listener: b.listener(), EnhancedAck: b.get("ack").choice("original", "enhanced") == "enhanced"}}
	case "http":
		return &Source{HTTP: &HTTPSource{Listener: kind.block(endpointKeys("maxConnections", "idleTimeout")...).listener()}}
	case "file":
		b := kind.block("dir", "minAge", "keepProcessed")
		return &Source{File: &FileSource{
			Dir:           b.get("dir").required("../../data/in").place(sourceDir, channel),
			MinAge:        b.get("minAge").wait(time.Second),
			KeepProcessed: b.get("keepProcessed").boolean(),
		}}
	}
	return nil
}

func (b block) listener() Listener {
	return Listener{
		Endpoint:       b.listen(),
		MaxConnections: b.get("maxConnections").integer(1024, 1, 1_000_000),
		IdleTimeout:    b.get("idleTimeout").duration(time.Minute),
	}
}

func (v value) destinations(c *Channel) (destinations []Destination) {
	taken := names{}
	var kinds []value
	for _, item := range v.list() {
		b := item.block("name", "mllp", "http", "file", "retry", "maxAttempts", "onReject", "filter", "transform")
		d := Destination{
			Name:         b.get("name").name(taken),
			Retry:        b.get("retry").retry(),
			MaxAttempts:  b.get("maxAttempts").integer(0, 1, 1_000_000_000),
			HoldOnReject: b.get("onReject").choice("skip", "hold") == "hold",
			Filter:       b.get("filter").file(),
			Transform:    b.get("transform").file(),
		}
		kind := b.one("mllp", "http", "file")
		switch kind.key {
		case "mllp":
			d.MLLP = kind.mllpDestination(c.Source)
		case "http":
			d.HTTP = kind.httpDestination()
		case "file":
			d.File = &FileDestination{Dir: kind.block("dir").get("dir").required("../../data/out").place(destinationDir, c.Name)}
		}
		destinations, kinds = append(destinations, d), append(kinds, kind)
	}
	// The first of a kind has no number, so that adding a second does not rename its queue.
	last := map[string]int{}
	for i, kind := range kinds {
		for destinations[i].Name == "" && kind.present() {
			name := kind.key
			if last[kind.key]++; last[kind.key] > 1 {
				name = fmt.Sprintf("%s-%d", name, last[kind.key])
			}
			if _, used := taken[name]; !used {
				destinations[i].Name = name
			}
		}
	}
	return destinations
}

func (v value) retry() Retry {
	b := v.block("initial", "max")
	// A default gives way to the bound that is written.
	most := b.get("max").duration(5 * time.Minute)
	r := Retry{Initial: b.get("initial").duration(min(time.Second, most))}
	if r.Max = max(most, r.Initial); r.Max != most {
		b.get("max").refuse("raise it, or lower initial", "is shorter than initial")
	}
	return r
}

const defaultSendTimeout = 30 * time.Second

func (v value) mllpDestination(source *Source) *MLLPDestination {
	b := v.block(endpointKeys("timeout", "window")...)
	d := &MLLPDestination{Endpoint: b.dial(), Timeout: b.get("timeout").duration(defaultSendTimeout), Window: b.get("window").integer(1, 1, 1024)}
	if source != nil && source.MLLP != nil && source.MLLP.Port == d.Port && hostAddress(d.Host).IsLoopback() && overlap(source.MLLP.Host, d.Host) {
		v.fail("deliver to another port", "is the channel's own source, so each message would come round again without end")
	}
	return d
}

func (v value) httpDestination() *HTTPDestination {
	b := v.block("url", "method", "headers", "timeout", "tls", "plaintext")
	method := b.get("method")
	d := &HTTPDestination{Method: "POST", Headers: b.get("headers").headers(), Timeout: b.get("timeout").duration(defaultSendTimeout)}
	if method.present() {
		d.Method = method.among(strings.ToUpper(method.text()), "POST, PUT or PATCH", []string{"POST", "PUT", "PATCH"})
	}
	d.URL, d.TLS = b.httpTarget()
	return d
}
