// Package metrics owns what Prometheus scrapes. It works every metric out from one status, so that the metrics and
// `ebb status` cannot disagree.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ebb/engine/status"
)

// Handler serves the metrics of a status, and those of this process.
func Handler(st status.StatusResult, ready bool) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "ebb"}),
		prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { samples(out).status(st, ready) }),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type samples chan<- prometheus.Metric

type labels = prometheus.Labels

func (s samples) add(kind prometheus.ValueType, name, help string, value float64, l labels) {
	desc := prometheus.NewDesc("ebb_"+name, help, nil, l)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s <- metric
}

func (s samples) gauge(name, help string, value float64, l labels) {
	s.add(prometheus.GaugeValue, name, help, value, l)
}

func (s samples) counter(name, help string, value uint64, l labels) {
	s.add(prometheus.CounterValue, name, help, float64(value), l)
}

func (s samples) status(st status.StatusResult, ready bool) {
	if st.Now.IsZero() {
		st.Now = time.Now()
	}
	s.gauge("build_info", "The running version.", 1, labels{"version": st.Version})
	s.gauge("ready", "Whether the engine is taking messages.", oneIf(ready), nil)
	s.gauge("start_timestamp_seconds", "When the engine started.", timestamp(st.Started), nil)
	for _, c := range st.Channels {
		s.channel(c, st.Now)
	}
	for _, t := range st.Tables {
		s.counter("deleted_total", "Messages deleted.", t.Deleted, labels{"channel": t.Name})
	}
	for _, f := range st.Forwarders {
		l := labels{"forwarder": f.Name}
		s.gauge("forwarder_lag_entries", "Audit entries that a forwarder has yet to send.", float64(f.Lag), l)
		s.gauge("forwarder_failing", "Whether a forwarder's last attempt failed.", oneIf(f.Code != ""), l)
	}
	alarms := map[[2]string]float64{}
	for _, a := range st.Alarms {
		alarms[[2]string{a.Code, a.Channel}]++
	}
	for a, n := range alarms {
		s.gauge("alarm", "Standing alarms by code.", n, labels{"code": a[0], "channel": a[1]})
	}
	s.gauge("alarms", "Standing alarms.", float64(len(st.Alarms)), nil)
	r := st.Retention
	s.gauge("retention_last_sweep_timestamp_seconds", "When the last sweep ran, or 0.", timestamp(r.LastSweep), nil)
	s.gauge("retention_last_good_sweep_timestamp_seconds", "When the last sweep with no error ran, or 0.",
		timestamp(r.LastGoodSweep), nil)
	s.gauge("retention_oldest_overdue_seconds", "How long the longest overdue item has been due.",
		age(r.OldestOverdue, st.Now), nil)
	s.gauge("holds", "Holds in force.", float64(st.Holds), nil)
	s.counter("audit_entries_total", "Audit entries ever written.", st.Audit, nil)
	s.gauge("disk_used_bytes", "The size of the data folder.", float64(st.Disk.Used), nil)
	s.gauge("disk_free_bytes", "Free space beside the data folder.", float64(st.Disk.Free), nil)
	s.gauge("disk_reserve_bytes", "Sources refuse messages when less than this is free.", float64(st.Disk.Reserve), nil)
}

func (s samples) channel(c status.ChannelStatus, now time.Time) {
	l := labels{"channel": c.Name}
	s.gauge("channel_state", "A channel's state.", 1, labels{"channel": c.Name, "state": c.State})
	for status, n := range map[string]int{
		"pending": c.Counts.Pending, "failed": c.Counts.Failed, "delivered": c.Counts.Delivered,
		"filtered": c.Counts.Filtered, "cleared": c.Counts.Cleared, "stored": c.Counts.Stored,
	} {
		s.gauge("messages", "Messages held now.", float64(n), labels{"channel": c.Name, "status": status})
	}
	s.gauge("last_received_timestamp_seconds", "When the last message came, or 0.", timestamp(c.LastReceived), l)
	s.gauge("channel_changed", "Whether a channel's files differ from what runs.", oneIf(c.Changed), l)
	if c.Connections != nil {
		s.gauge("source_connections", "Connections that a source has open.", float64(*c.Connections), l)
	}
	s.counter("received_total", "Messages received.", c.Totals.Received, l)
	s.counter("delivered_total", "Deliveries completed.", c.Totals.Delivered, l)
	s.counter("failed_total", "Messages that failed.", c.Totals.Failed, l)
	s.counter("deleted_total", "Messages deleted.", c.Totals.Deleted, l)
	for _, d := range c.Destinations {
		l := labels{"channel": c.Name, "destination": d.Name}
		s.gauge("backlog", "Deliveries waiting.", float64(d.Backlog), l)
		s.gauge("deliveries_failed", "Deliveries that wait for a replay or a clear.", float64(d.Failed), l)
		s.gauge("backlog_age_seconds", "How long the oldest pending delivery has waited.", age(d.OldestPending, now), l)
		s.gauge("destination_paused", "Whether a destination is paused.", oneIf(d.Paused), l)
		s.gauge("destination_failing", "Whether a destination's last attempt failed.", oneIf(d.Code != ""), l)
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func timestamp(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.Unix())
}

func age(since, now time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(0, now.Sub(since).Seconds())
}
