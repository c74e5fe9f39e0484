# Every process reports the whole pipeline's state, so the rules take the maximum over processes.
# The labels cluster and namespace, where they exist, distinguish installations.
groups:
  - name: indexrelay
    rules:
      - alert: IndexrelayAbsent
        expr: absent(indexrelay_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No indexrelay process is being scraped.
          action: Check that the processes run, and that HTTP_ADDR is set.

      - alert: IndexrelayDatabaseDown
        expr: min by (cluster, namespace) (indexrelay_database_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A process cannot read Postgres.
          action: Its log has the error. Messages wait in the broker meanwhile.

      - alert: IndexrelayDatabaseBehind
        expr: max by (cluster, namespace) (indexrelay_database_behind) == 1
        labels: {severity: critical}
        annotations:
          summary: Postgres has lost events that the sinks hold, so nothing is written to them.
          action: Run indexrelay status, replay the broker from the time that it gives, and run indexrelay resume.

      - alert: IndexrelayNoIngester
        expr: max by (cluster, namespace) (indexrelay_ingester) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Workers run, but no ingester does.
          action: Start one before the broker's retention ends.

      - alert: IndexrelayRetrying
        # A call that always times out fails every 35 s; a stream that disconnects once a minute is harmless.
        expr: max by (cluster, namespace, operation) (rate(indexrelay_retries_total[3m])) > 0.02
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Operation {{ $labels.operation }} keeps failing."
          action: The log has the error, from Postgres or the broker.

      - alert: IndexrelayInboxLagging
        expr: max by (cluster, namespace) (indexrelay_inbox_lag_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Events from relay.enqueue have waited {{ $value | humanizeDuration }}."
          action: Check the ingesters' logs. If they show no error, add ingesters.

      - alert: IndexrelaySinkLagging
        # A rebuild's standby is behind by design, and has no readers.
        expr: |
          max by (cluster, namespace, sink) (indexrelay_sink_lag_seconds{sink!~".*:standby"}) > 300
          unless max by (cluster, namespace, sink) (indexrelay_sink_paused) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Sink {{ $labels.sink }} is {{ $value | humanizeDuration }} behind."
          action: Run indexrelay status. If it shows no error, add workers.

      - alert: IndexrelaySinkHasNoWorker
        # An empty backlog needs no worker: an autoscaler may have removed the last one.
        expr: |
          max by (cluster, namespace, sink) (indexrelay_sink_backlog_rows) > 0
          and min by (cluster, namespace, sink) (indexrelay_sink_heartbeat_age_seconds) > 60
          unless max by (cluster, namespace, sink) (indexrelay_sink_paused) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Sink {{ $labels.sink }} has rows waiting and no worker."
          action: Start a worker, or run indexrelay sink remove if the sink is retired.

      - alert: IndexrelaySinkFailing
        expr: |
          max by (cluster, namespace, sink) (indexrelay_sink_failing) == 1
          unless max by (cluster, namespace, sink) (indexrelay_sink_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} is failing."
          action: indexrelay status shows the error. Rows wait, and none is lost.

      - alert: IndexrelaySinkLeftPaused
        expr: max by (cluster, namespace, sink) (indexrelay_sink_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} has been paused for an hour."
          action: Run indexrelay resume.

      - alert: IndexrelayDeadRows
        expr: max by (cluster, namespace, sink) (indexrelay_sink_dead_rows) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} has dead rows: {{ $value }}."
          action: Those products are stale in the sink. Mend the cause, then run indexrelay retry.

      - alert: IndexrelayRejectedMessages
        expr: max by (cluster, namespace) (indexrelay_rejected_messages) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Invalid messages are waiting: {{ $value }}."
          action: relay.rejected has each one's reason and bytes.

      - alert: IndexrelayVacuumHeld
        expr: max by (cluster, namespace) (indexrelay_vacuum_held_transactions) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An old transaction keeps vacuum from cleaning the outbox, so claims slow down.
          action: relay.vacuum_blockers names it.
