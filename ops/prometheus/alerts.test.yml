# Run with: promtool test rules alerts.test.yml.
rule_files: [alerts.yml]

tests:
  - name: one gateway is enough, and none is not
    interval: 1m
    input_series:
      - { series: 'up{job="berth", instance="a"}', values: 0x20 }
      - { series: 'up{job="berth", instance="b"}', values: 1x9 0x10 }
    alert_rule_test:
      - { alertname: BerthDown, eval_time: 9m }
      - alertname: BerthDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No gateway answers. Running jobs go on, but Berth cannot be observed or given work.

  - name: the journal is silent only when no gateway hears it
    interval: 1m
    input_series:
      - { series: 'berth_journal_silence_seconds{instance="a"}', values: 60+60x20 }
      - { series: 'berth_journal_silence_seconds{instance="b"}', values: 0x9 60+60x10 }
    alert_rule_test:
      - { alertname: BerthJournalSilent, eval_time: 9m }
      - alertname: BerthJournalSilent
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No gateway hears the journal. Check the journal, its database and NATS.

  - name: a brief lag passes, and a growing one names its service
    interval: 1m
    input_series:
      - { series: 'berth_service_lag_seconds{service="allocation"}', values: 0 45 0x7 60+60x10 }
      - { series: 'berth_service_lag_seconds{service="inventory"}', values: 0x20 }
    alert_rule_test:
      - { alertname: BerthServiceLagging, eval_time: 2m }
      - alertname: BerthServiceLagging
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, service: allocation }
            exp_annotations:
              summary: allocation has left its input unanswered for more than 30 s.

  - name: a relist passes, and a lost cluster does not
    interval: 1m
    input_series:
      - { series: 'berth_edge_synced', values: 0 0 0 1x6 0x10 }
    alert_rule_test:
      - { alertname: BerthClusterOutOfSync, eval_time: 2m }
      - alertname: BerthClusterOutOfSync
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Berth has no full picture of the cluster, and places nothing. Check the bridge.

  - name: decisions turn slow after half an hour
    interval: 1m
    input_series:
      - { series: 'berth_decision_seconds_bucket{le="5.0"}', values: 0+100x30 3090+90x30 }
      - { series: 'berth_decision_seconds_bucket{le="10.0"}', values: 0+100x61 }
      - { series: 'berth_decision_seconds_bucket{le="+Inf"}', values: 0+100x61 }
    alert_rule_test:
      - { alertname: BerthDecisionsSlow, eval_time: 30m }
      - alertname: BerthDecisionsSlow
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: More than 1% of gangs wait over 5 s for a first decision.

  - name: waiting for quota is normal, and waiting for a missing object is not
    interval: 1m
    input_series:
      - { series: 'berth_blocked_gangs{cause="quota"}', values: 50x60 }
      - { series: 'berth_blocked_gangs{cause="missing"}', values: 1x60 }
    alert_rule_test:
      - { alertname: BerthGangsNeedAttention, eval_time: 29m }
      - alertname: BerthGangsNeedAttention
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, cause: missing }
            exp_annotations:
              summary: Gangs are blocked by something that waiting is unlikely to mend (missing). Ask berth why.

  - name: a wait passes one day
    interval: 1m
    input_series:
      - { series: 'berth_oldest_wait_seconds', values: 86000+60x10 }
    alert_rule_test:
      - { alertname: BerthLongWait, eval_time: 5m }
      - alertname: BerthLongWait
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A gang has waited for more than a day.

  - name: preemptions go from a trickle to a storm
    interval: 1m
    input_series:
      - { series: 'berth_preemptions_total', values: 0+1x30 50+20x30 }
    alert_rule_test:
      - { alertname: BerthPreemptionStorm, eval_time: 30m }
      - alertname: BerthPreemptionStorm
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: More than 100 gangs are preempted every 15 minutes.

  - name: one refusal passes, and a run of them does not
    interval: 1m
    input_series:
      - { series: 'berth_kubelet_refusals_total', values: 0 1x19 2+1x10 }
    alert_rule_test:
      - { alertname: BerthKubeletsRefusePods, eval_time: 10m }
      - alertname: BerthKubeletsRefusePods
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Kubelets turn away pods that Berth placed, so something that it cannot see is using their nodes.
