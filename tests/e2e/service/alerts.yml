# For `promtool test rules`. Each alert has a host that should raise it, and a near miss.
rule_files: [../../../packaging/prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="xdplimit",instance="down"}', values: 0x20}
      - {series: 'up{job="xdplimit",instance="fine"}', values: 1x20}
      - {series: 'xdplimit_packets_total{instance="flooded",verdict="refused"}', values: 0+60000x20}
      - {series: 'xdplimit_packets_total{instance="flooded",verdict="passed"}', values: 0+6000x20}
      - {series: 'xdplimit_packets_total{instance="busy",verdict="refused"}', values: 0+60000x20}
      - {series: 'xdplimit_packets_total{instance="busy",verdict="passed"}', values: 0+90000x20}
      - {series: 'xdplimit_packets_total{instance="quiet",verdict="refused"}', values: 0+60x20}
      - {series: 'xdplimit_packets_total{instance="quiet",verdict="passed"}', values: 0x20}
      - {series: 'xdplimit_table_lost_slots_total{instance="full"}', values: 0+5x20}
      - {series: 'xdplimit_table_used_slots{instance="full"}', values: 80x20}
      - {series: 'xdplimit_table_slots{instance="full"}', values: 100x20}
      - {series: 'xdplimit_table_lost_slots_total{instance="fine"}', values: 0+5x20}
      - {series: 'xdplimit_table_used_slots{instance="fine"}', values: 40x20}
      - {series: 'xdplimit_table_slots{instance="fine"}', values: 100x20}
      - {series: 'xdplimit_bans{instance="full",origin="penalty"}', values: 30000x20}
      - series: 'xdplimit_group_live_members{instance="full",group="slow",origin="penalty"}'
        values: 30000x20
      - {series: 'xdplimit_bans{instance="fine",origin="manual"}', values: 60000x20}
      - {series: 'xdplimit_change_unconfirmed{instance="waiting"}', values: 1x20}
      - {series: 'xdplimit_change_unconfirmed{instance="fine"}', values: 1 1 0x18}
      - {series: 'xdplimit_faults{instance="faulty",check="divert"}', values: 0 1x19}
      - {series: 'xdplimit_faults{instance="fine",check="watch"}', values: 0 1 0x18}
      - {series: 'xdplimit_attacks_active{instance="flooded",kind="packets"}', values: 0x14 1x5}
      - {series: 'xdplimit_attacks_active{instance="fine",kind="packets"}', values: 0 0 1 1 0x16}
      - {series: 'xdplimit_attacks_unsaved{instance="full"}', values: 1x20}
      - {series: 'xdplimit_attacks_unsaved{instance="fine"}', values: 0x12 1x7}
      - {series: 'xdplimit_notify_events_total{instance="deaf",outcome="failed"}', values: 0x9 1x10}
      - {series: 'xdplimit_notify_events_total{instance="fine",outcome="sent"}', values: 0+1x20}
      - {series: 'xdplimit_origin_strained{instance="swarmed"}', values: 0x9 1x10}
      - {series: 'xdplimit_origin_strained{instance="fine"}', values: 0x14 1 0x4}
      - {series: 'xdplimit_origin_failing{instance="broken"}', values: 0x9 1x10}
      - {series: 'xdplimit_origin_failing{instance="fine"}', values: 0x14 1 0x4}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="XdplimitUnderAttack",instance="flooded"}', value: 1}
          - {labels: '{alertname="XdplimitAttacksUnsaved",instance="full"}', value: 1}
          - {labels: '{alertname="XdplimitNotifyLosingEvents",instance="deaf"}', value: 1}
          - {labels: '{alertname="XdplimitOriginStrained",instance="swarmed"}', value: 1}
          - {labels: '{alertname="XdplimitOriginFailing",instance="broken"}', value: 1}
          - {labels: '{alertname="XdplimitDown",instance="down"}', value: 1}
          - {labels: '{alertname="XdplimitRefusingMostTraffic",instance="flooded"}', value: 1}
          - {labels: '{alertname="XdplimitForgettingSources",instance="full"}', value: 1}
          - {labels: '{alertname="XdplimitPenaltiesNearlyFull",instance="full"}', value: 1}
          - {labels: '{alertname="XdplimitChangeUnconfirmed",instance="waiting"}', value: 1}
          - {labels: '{alertname="XdplimitNotProtecting",instance="faulty"}', value: 1}
