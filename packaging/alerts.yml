# Example Prometheus alert rules, for a scrape job named "ebb".
# The retention thresholds suit a retentionInterval of up to 6h.
groups:
  - name: ebb
    rules:
      - alert: EbbDown
        expr: up{job="ebb"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the scrape's token"

      - alert: EbbNoEngineReady
        expr: max by (job) (ebb_ready) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No engine of {{ $labels.job }} is taking messages"

      - alert: EbbAlarm
        expr: ebb_alarm > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The alarm {{ $labels.code }} stands; `ebb status` gives its cause"

      - alert: EbbBacklogOld
        expr: ebb_backlog_age_seconds > 15 * 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A delivery from {{ $labels.channel }} to {{ $labels.destination }} has waited {{ $value | humanizeDuration }}"

      - alert: EbbMessagesFailing
        expr: increase(ebb_failed_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages failed in {{ $labels.channel }}; see `ebb messages --status failed`"

      - alert: EbbNoGoodSweep
        expr: time() - ebb_retention_last_good_sweep_timestamp_seconds > 13 * 3600 and ebb_ready == 1
        for: 1h
        labels: { severity: critical }
        annotations:
          summary: "No sweep has finished without an error for 13 hours; run `ebb retention` to see why"

      - alert: EbbDataOverdue
        expr: ebb_retention_oldest_overdue_seconds > 24 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Data is still here {{ $value | humanizeDuration }} after it fell due; see `ebb policy`"

      - alert: EbbForwarderBehind
        expr: ebb_forwarder_failing == 1 or ebb_forwarder_lag_entries > 10000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Audit entries are not reaching {{ $labels.forwarder }}"

      - alert: EbbDiskLow
        expr: ebb_disk_free_bytes < 2 * ebb_disk_reserve_bytes
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanize1024 }}B of disk is left; below the reserve, sources refuse messages"
