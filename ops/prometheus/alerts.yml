# Every gateway reports the same figures, so each rule drops `instance`.
groups:
  - name: berth
    rules:
      - alert: BerthDown
        expr: absent(up{job="berth"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No gateway answers. Running jobs go on, but Berth cannot be observed or given work.

      - alert: BerthJournalSilent
        expr: min without (instance) (berth_journal_silence_seconds) > 15
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No gateway hears the journal. Check the journal, its database and NATS.

      - alert: BerthServiceLagging
        expr: min without (instance) (berth_service_lag_seconds) > 30
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.service }} has left its input unanswered for more than 30 s."

      - alert: BerthClusterOutOfSync
        expr: max without (instance) (berth_edge_synced) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Berth has no full picture of the cluster, and places nothing. Check the bridge.

      - alert: BerthDecisionsSlow
        expr: histogram_quantile(0.99, max without (instance) (rate(berth_decision_seconds_bucket[10m]))) > 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of gangs wait over 5 s for a first decision.

      - alert: BerthGangsNeedAttention
        expr: max without (instance) (berth_blocked_gangs{cause=~"rejected|missing|nodes|selector|search"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Gangs are blocked by something that waiting is unlikely to mend ({{ $labels.cause }}). Ask berth why."

      - alert: BerthLongWait
        expr: max without (instance) (berth_oldest_wait_seconds) > 24 * 3600
        labels: { severity: warning }
        annotations:
          summary: A gang has waited for more than a day.

      - alert: BerthPreemptionStorm
        expr: max without (instance) (increase(berth_preemptions_total[15m])) > 100
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: More than 100 gangs are preempted every 15 minutes.

      - alert: BerthKubeletsRefusePods
        expr: max without (instance) (increase(berth_kubelet_refusals_total[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: Kubelets turn away pods that Berth placed, so something that it cannot see is using their nodes.
