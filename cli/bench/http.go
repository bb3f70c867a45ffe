package bench

import (
	"fmt"
	"io"
	"net/http"
	"time"
)

// httpIn has an MLLP source and an HTTP source take turns.
func (b *bench) httpIn() error {
	var loads []load
	for _, source := range []string{"mllp", "http"} {
		port, err := freePort()
		if err != nil {
			return err
		}
		p, err := b.newProject(source+"-in", fmt.Sprintf("source: { %s: { port: %d } }\n", source, port))
		if err != nil {
			return err
		}
		engine, err := p.start()
		if err != nil {
			return err
		}
		defer engine.stop()
		loads = append(loads, load{port: port, connections: 16, http: source == "http"})
	}
	sums, err := b.inTurns(loads[0], loads[1])
	if err != nil {
		return err
	}
	b.besideMLLP("HTTP in, 16 connections", sums[1].rate, sums[0].rate)
	return nil
}

// httpOut is throughMLLP's row for a window of 1, with an HTTP destination.
func (b *bench) httpOut() error {
	listener, port, err := listen()
	if err != nil {
		return err
	}
	s := &sink{port: port}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil {
			s.count.Add(1)
		}
	})}
	s.close = server.Close
	go func() { _ = server.Serve(listener) }() // it returns only once it is closed
	r, err := b.relayTo("http-out", s, fmt.Sprintf("destinations: [{ http: { url: \"http://%s/\" } }]\n", loopback(port)))
	if err != nil {
		return err
	}
	rate, err := r.through(2000)
	b.besideMLLP("MLLP in to HTTP out, in order", rate, b.inOrder)
	return err
}

func (b *bench) besideMLLP(work string, rate, mllp float64) {
	b.atLeast(work, rate/mllp, 0.8, "of MLLP's", fmt.Sprintf("%.0f/s; MLLP %.0f/s", rate, mllp))
}
