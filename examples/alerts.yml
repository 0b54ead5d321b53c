# Example Prometheus alert rules for keyfold. Check a changed copy with `promtool check rules alerts.yml`.
groups:
  - name: keyfold-broker
    rules:
      - alert: KeyfoldDown
        expr: up{job="keyfold"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: KeyfoldPartitionFailed
        expr: keyfold_log_failed == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.topic }}-{{ $labels.partition }} takes no writes. Check the disk."
      - alert: KeyfoldPartitionUncleanable
        expr: keyfold_log_uncleanable == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "Cleaning {{ $labels.topic }}-{{ $labels.partition }} fails. The broker's log says why."
      - alert: KeyfoldCompactionOverdue
        expr: keyfold_log_compaction_overdue == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.topic }}-{{ $labels.partition }} is past max.compaction.lag.ms. Run keyfold doctor."
      - alert: KeyfoldCleanerBehind
        expr: keyfold_log_dirty_ratio > 0.8 and keyfold_log_cleaner_backlog_bytes > 1e9
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.topic }}-{{ $labels.partition }} is {{ $value | humanizePercentage }} dirty."
      - alert: KeyfoldCleanerStalled
        expr: keyfold_cleaner_last_run_age_seconds > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The cleaner on {{ $labels.instance }} has not finished a round for an hour."
      - alert: KeyfoldHotPartition
        expr: |
          max without (partition) (rate(keyfold_log_messages_in_total[10m]))
            > 3 * avg without (partition) (rate(keyfold_log_messages_in_total[10m]))
          and max without (partition) (rate(keyfold_log_messages_in_total[10m])) > 100
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "One partition of {{ $labels.topic }} takes three times its share. Run keyfold keys."
      - alert: KeyfoldSlowProduce
        expr: histogram_quantile(0.99, rate(keyfold_request_duration_seconds_bucket{api="Produce"}[5m])) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Produce p99 on {{ $labels.instance }} is {{ $value | humanizeDuration }}."
      - alert: KeyfoldSlowFsync
        expr: histogram_quantile(0.99, rate(keyfold_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "fsync p99 on {{ $labels.instance }} is {{ $value | humanizeDuration }}. Check the disk."

  - name: keyfold-followers
    rules:
      - alert: KeyfoldTableNotReady
        expr: keyfold_table_ready == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The table of {{ $labels.topic }} on {{ $labels.instance }} is not ready."
      - alert: KeyfoldTableStale
        expr: keyfold_table_stale_seconds > 60
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The table of {{ $labels.topic }} on {{ $labels.instance }} has lost touch with its brokers."
      - alert: KeyfoldProjectionStopped
        expr: max by (source, destination) (keyfold_projection_active) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No instance is projecting {{ $labels.source }} to {{ $labels.destination }}."
      - alert: KeyfoldProjectionBehind
        expr: sum by (source, destination) (keyfold_projection_lag) > 100000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.destination }} is {{ $value | humanize }} offsets behind {{ $labels.source }}."
      - alert: KeyfoldDeadLetters
        expr: increase(keyfold_projection_dead_letters_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Records of {{ $labels.source }} were set aside, so {{ $labels.destination }} lacks them."
