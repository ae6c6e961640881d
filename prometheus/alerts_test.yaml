# For `promtool test rules`, which `make test-alerts` runs. A series has one value a minute.
rule_files: [alerts.yaml]

tests:
  - name: lag fires for the table that stays behind, unless a block explains it
    interval: 1m
    input_series:
      - {series: 'lancekeeper_oldest_pending_commit_age_seconds{table="slow"}', values: 0+60x30 0x10}
      - {series: 'lancekeeper_table_blocked{table="slow"}', values: 0x40}
      - {series: 'lancekeeper_column_blocked{table="slow",column="c"}', values: 0x40}
      - {series: 'lancekeeper_oldest_pending_commit_age_seconds{table="busy"}', values: 5x40}
      - {series: 'lancekeeper_oldest_pending_commit_age_seconds{table="refused"}', values: 0+60x40}
      - {series: 'lancekeeper_table_blocked{table="refused"}', values: 1x40}
      - {series: 'lancekeeper_oldest_pending_commit_age_seconds{table="down"}', values: 0+60x40}
      - {series: 'lancekeeper_column_blocked{table="down",column="c"}', values: 1x40}
      - {series: 'lancekeeper_column_blocked{table="down",column="d"}', values: 1x40}
    alert_rule_test:
      - {alertname: LancekeeperLagging, eval_time: 20m}
      - alertname: LancekeeperLagging
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, table: slow}
            exp_annotations:
              summary: slow is 21m 0s behind
              description: The status page shows what is pending, and the time left.
      - {alertname: LancekeeperLagging, eval_time: 31m}

  - name: a block fires in spite of retries, and a short one does not
    interval: 1m
    input_series:
      - {series: 'lancekeeper_column_blocked{table="t",column="retried"}', values: 1 1 1 0 1 1 1 0 1 1 0 1 0x10}
      - {series: 'lancekeeper_column_blocked{table="t",column="brief"}', values: 1 1 1 0x20}
      - {series: 'lancekeeper_table_blocked{table="u"}', values: 1x20}
      - {series: 'lancekeeper_index_blocked{table="t",index="x_idx"}', values: 1x20}
      - {series: 'lancekeeper_upkeep_blocked{table="t"}', values: 1x20}
    alert_rule_test:
      - {alertname: LancekeeperColumnBlocked, eval_time: 9m}
      - alertname: LancekeeperColumnBlocked
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, table: t, column: retried}
            exp_annotations:
              summary: Column retried of t is blocked
              description: lancekeeper status --problems gives the reason.
      - {alertname: LancekeeperColumnBlocked, eval_time: 17m}
      - alertname: LancekeeperTableBlocked
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, table: u}
            exp_annotations:
              summary: u is blocked, or its passes fail
              description: lancekeeper status --problems gives the reason.
      - alertname: LancekeeperIndexBlocked
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, table: t, index: x_idx}
            exp_annotations:
              summary: Index x_idx of t is blocked
              description: lancekeeper status --problems gives the reason.
      - alertname: LancekeeperUpkeepBlocked
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, table: t}
            exp_annotations:
              summary: Upkeep of t is blocked
              description: lancekeeper status --problems gives the reason.

  - name: failed rows fire until they are mended
    interval: 1m
    input_series:
      - {series: 'lancekeeper_failed_rows{table="t",column="c"}', values: 3x15 0x10}
      - {series: 'lancekeeper_failed_rows{table="t",column="d"}', values: 0x25}
    alert_rule_test:
      - {alertname: LancekeeperFailedRows, eval_time: 9m}
      - alertname: LancekeeperFailedRows
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, table: t, column: c}
            exp_annotations:
              summary: "Failed rows in column c of t: 3"
              description: They stay null. lancekeeper status --problems gives their errors.
      - {alertname: LancekeeperFailedRows, eval_time: 21m}

  - name: a refused config fires until a good one is taken
    interval: 1m
    input_series:
      - {series: lancekeeper_config_ok, values: 1 0x9 1x5}
    alert_rule_test:
      - {alertname: LancekeeperConfigRefused, eval_time: 5m}
      - alertname: LancekeeperConfigRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: lancekeeper has refused its new config
              description: It runs with the old one, and would not start again. Its log says why.
      - {alertname: LancekeeperConfigRefused, eval_time: 11m}
