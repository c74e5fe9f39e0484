# promtool test rules deploy/prometheus/alerts_test.yml
# Samples are a minute apart: "1x9" is ten ones.
rule_files: [alerts.yml]
tests:
  - name: every process is gone
    interval: 1m
    input_series:
      - {series: 'indexrelay_build_info{instance="a"}', values: '1x9 stale'}
    alert_rule_test:
      - {alertname: IndexrelayAbsent, eval_time: 14m, exp_alerts: []}
      - alertname: IndexrelayAbsent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No indexrelay process is being scraped."
              action: Check that the processes run, and that HTTP_ADDR is set.

  - name: one process loses Postgres, briefly and then for good
    interval: 1m
    input_series:
      - {series: 'indexrelay_database_up{instance="a"}', values: '1 0 0 1 1 0x9'}
      - {series: 'indexrelay_database_up{instance="b"}', values: '1x15'}
    alert_rule_test:
      - {alertname: IndexrelayDatabaseDown, eval_time: 2m, exp_alerts: []}
      - {alertname: IndexrelayDatabaseDown, eval_time: 4m, exp_alerts: []}
      - alertname: IndexrelayDatabaseDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A process cannot read Postgres."
              action: Its log has the error. Messages wait in the broker meanwhile.

  - name: a database that is behind fires at once
    interval: 1m
    input_series:
      - {series: 'indexrelay_database_behind{instance="a"}', values: '0 0 1 1 0'}
    alert_rule_test:
      - {alertname: IndexrelayDatabaseBehind, eval_time: 1m, exp_alerts: []}
      - alertname: IndexrelayDatabaseBehind
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Postgres has lost events that the sinks hold, so nothing is written to them.
              action: Run indexrelay status, replay the broker from the time that it gives, and run indexrelay resume.
      - {alertname: IndexrelayDatabaseBehind, eval_time: 4m, exp_alerts: []}

  - name: another installation's ingester does not count
    interval: 1m
    input_series:
      - {series: 'indexrelay_ingester{namespace="prod",instance="ingester"}', values: '1x9 stale'}
      - {series: 'indexrelay_ingester{namespace="prod",instance="worker"}', values: '0x20'}
      - {series: 'indexrelay_ingester{namespace="staging",instance="ingester"}', values: '1x20'}
    alert_rule_test:
      - {alertname: IndexrelayNoIngester, eval_time: 14m, exp_alerts: []}
      - alertname: IndexrelayNoIngester
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: prod}
            exp_annotations:
              summary: "Workers run, but no ingester does."
              action: Start one before the broker's retention ends.

  - name: a missing subscription alerts and neither a failover nor a dropped stream does
    interval: 1m
    input_series:
      - {series: 'indexrelay_retries_total{operation="receive"}', values: '0+15x20'}
      - {series: 'indexrelay_retries_total{operation="commit"}', values: '0 0 0 0 0 6 9x14'}
      - {series: 'indexrelay_retries_total{operation="listen"}', values: '0+1x20'}
    alert_rule_test:
      - {alertname: IndexrelayRetrying, eval_time: 4m, exp_alerts: []}
      - alertname: IndexrelayRetrying
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, operation: receive}
            exp_annotations:
              summary: "Operation receive keeps failing."
              action: The log has the error, from Postgres or the broker.

  - name: lag alerts once however many processes report it, and not for a paused sink or a standby
    interval: 1m
    input_series:
      - {series: 'indexrelay_sink_lag_seconds{sink="qdrant",instance="a"}', values: '0+60x70'}
      - {series: 'indexrelay_sink_lag_seconds{sink="qdrant",instance="b"}', values: '0+60x70'}
      - {series: 'indexrelay_sink_paused{sink="qdrant"}', values: '0x70'}
      - {series: 'indexrelay_sink_lag_seconds{sink="opensearch"}', values: '2x70'}
      - {series: 'indexrelay_sink_lag_seconds{sink="qdrant:standby"}', values: '0+60x70'}
      - {series: 'indexrelay_sink_lag_seconds{sink="old"}', values: '0+60x70'}
      - {series: 'indexrelay_sink_paused{sink="old"}', values: '1x70'}
    alert_rule_test:
      - {alertname: IndexrelaySinkLagging, eval_time: 10m, exp_alerts: []}
      - alertname: IndexrelaySinkLagging
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, sink: qdrant}
            exp_annotations:
              summary: "Sink qdrant is 12m 0s behind."
              action: Run indexrelay status. If it shows no error, add workers.
      - {alertname: IndexrelaySinkLeftPaused, eval_time: 59m, exp_alerts: []}
      - alertname: IndexrelaySinkLeftPaused
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, sink: old}
            exp_annotations:
              summary: "Sink old has been paused for an hour."
              action: Run indexrelay resume.

  - name: only a sink with work to do needs a worker
    interval: 1m
    input_series:
      - {series: 'indexrelay_sink_backlog_rows{sink="qdrant"}', values: '7x10'}
      - {series: 'indexrelay_sink_heartbeat_age_seconds{sink="qdrant"}', values: '0+60x10'}
      - {series: 'indexrelay_sink_backlog_rows{sink="opensearch"}', values: '7x10'}
      - {series: 'indexrelay_sink_heartbeat_age_seconds{sink="opensearch"}', values: '1x10'}
      - {series: 'indexrelay_sink_backlog_rows{sink="idle"}', values: '0x10'}
      - {series: 'indexrelay_sink_heartbeat_age_seconds{sink="idle"}', values: '0+60x10'}
      - {series: 'indexrelay_sink_backlog_rows{sink="old"}', values: '7x10'}
      - {series: 'indexrelay_sink_heartbeat_age_seconds{sink="old"}', values: '0+60x10'}
      - {series: 'indexrelay_sink_paused{sink="old"}', values: '1x10'}
    alert_rule_test:
      - {alertname: IndexrelaySinkHasNoWorker, eval_time: 3m, exp_alerts: []}
      - alertname: IndexrelaySinkHasNoWorker
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, sink: qdrant}
            exp_annotations:
              summary: "Sink qdrant has rows waiting and no worker."
              action: Start a worker, or run indexrelay sink remove if the sink is retired.

  - name: an outage alerts and a restart does not
    interval: 1m
    input_series:
      - {series: 'indexrelay_sink_failing{sink="qdrant"}', values: '1x10'}
      - {series: 'indexrelay_sink_failing{sink="opensearch"}', values: '0 0 0 0 1 1 1 0'}
      - {series: 'indexrelay_sink_failing{sink="old"}', values: '1x10'}
      - {series: 'indexrelay_sink_paused{sink="old"}', values: '1x10'}
    alert_rule_test:
      - {alertname: IndexrelaySinkFailing, eval_time: 4m, exp_alerts: []}
      - alertname: IndexrelaySinkFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, sink: qdrant}
            exp_annotations:
              summary: "Sink qdrant is failing."
              action: indexrelay status shows the error. Rows wait, and none is lost.

  - name: dead rows and invalid messages alert until they are dealt with
    interval: 1m
    input_series:
      - {series: 'indexrelay_sink_dead_rows{sink="qdrant",instance="a"}', values: '3x9 0x9'}
      - {series: 'indexrelay_sink_dead_rows{sink="qdrant",instance="b"}', values: '3x9 0x9'}
      - {series: 'indexrelay_rejected_messages{instance="a"}', values: '2x9 0x9'}
      - {series: 'indexrelay_rejected_messages{instance="b"}', values: '2x9 0x9'}
    alert_rule_test:
      - alertname: IndexrelayDeadRows
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, sink: qdrant}
            exp_annotations:
              summary: "Sink qdrant has dead rows: 3."
              action: Those products are stale in the sink. Mend the cause, then run indexrelay retry.
      - alertname: IndexrelayRejectedMessages
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Invalid messages are waiting: 2."
              action: relay.rejected has each one's reason and bytes.
      - {alertname: IndexrelayDeadRows, eval_time: 18m, exp_alerts: []}
      - {alertname: IndexrelayRejectedMessages, eval_time: 18m, exp_alerts: []}

  - name: enqueued events wait
    interval: 1m
    input_series:
      - {series: 'indexrelay_inbox_lag_seconds', values: '0+60x20'}
    alert_rule_test:
      - {alertname: IndexrelayInboxLagging, eval_time: 10m, exp_alerts: []}
      - alertname: IndexrelayInboxLagging
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Events from relay.enqueue have waited 12m 0s."
              action: Check the ingesters' logs. If they show no error, add ingesters.

  - name: a forgotten transaction
    interval: 1m
    input_series:
      - {series: 'indexrelay_vacuum_held_transactions', values: '0+10000x30'}
    alert_rule_test:
      - {alertname: IndexrelayVacuumHeld, eval_time: 25m, exp_alerts: []}
      - alertname: IndexrelayVacuumHeld
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "An old transaction keeps vacuum from cleaning the outbox, so claims slow down."
              action: relay.vacuum_blockers names it.
