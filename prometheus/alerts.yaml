# Prometheus alert rules for lancekeeper. List this file under rule_files.
#
# A gauge can drop to 0 while a pass tries again. max_over_time bridges that, so
# that a retry neither resolves an alert nor restarts its `for`.
groups:
  - name: lancekeeper
    rules:
      # A block makes its table lag too, and has its own alert.
      - alert: LancekeeperLagging
        expr: |
          lancekeeper_oldest_pending_commit_age_seconds > 900
            unless max_over_time(lancekeeper_table_blocked[5m]) == 1
            unless ignoring (column) max_over_time(lancekeeper_column_blocked[5m]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is {{ $value | humanizeDuration }} behind"
          description: The status page shows what is pending, and the time left.

      - alert: LancekeeperTableBlocked
        expr: max_over_time(lancekeeper_table_blocked[5m]) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} is blocked, or its passes fail"
          description: lancekeeper status --problems gives the reason.

      - alert: LancekeeperColumnBlocked
        expr: max_over_time(lancekeeper_column_blocked[5m]) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Column {{ $labels.column }} of {{ $labels.table }} is blocked"
          description: lancekeeper status --problems gives the reason.

      - alert: LancekeeperIndexBlocked
        expr: max_over_time(lancekeeper_index_blocked[5m]) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Index {{ $labels.index }} of {{ $labels.table }} is blocked"
          description: lancekeeper status --problems gives the reason.

      - alert: LancekeeperUpkeepBlocked
        expr: max_over_time(lancekeeper_upkeep_blocked[5m]) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Upkeep of {{ $labels.table }} is blocked"
          description: lancekeeper status --problems gives the reason.

      - alert: LancekeeperFailedRows
        expr: max_over_time(lancekeeper_failed_rows[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Failed rows in column {{ $labels.column }} of {{ $labels.table }}: {{ $value | humanize }}"
          description: They stay null. lancekeeper status --problems gives their errors.

      - alert: LancekeeperConfigRefused
        expr: lancekeeper_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: lancekeeper has refused its new config
          description: It runs with the old one, and would not start again. Its log says why.
