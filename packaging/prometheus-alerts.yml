# Add this file to rule_files in prometheus.yml. The thresholds are starting points.
groups:
  - name: xdplimit
    rules:
      - alert: XdplimitDown
        expr: up{job="xdplimit"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          description: The limiter may still be enforcing. See `xdplimit status`.

      - alert: XdplimitNotProtecting
        expr: xdplimit_faults > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.interface }} fails its {{ $labels.check }} check"
          description: Part of the policy is not happening. `xdplimit status` names the remedy.

      - alert: XdplimitUnderAttack
        expr: xdplimit_attacks_active > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.interface }} is under an attack of {{ $labels.kind }}"
          description: "`xdplimit attacks` names the victim, and says what is being done."

      - alert: XdplimitOriginStrained
        expr: avg_over_time(xdplimit_origin_strained[2m]) > 0.5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The origin behind {{ $labels.instance }} is strained, so requests are shed"
          description: Either a flood or too little capacity. `xdplimit why` names a flood.

      - alert: XdplimitOriginFailing
        expr: xdplimit_origin_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The origin behind {{ $labels.instance }} is slow or failing"
          description: Shedding did not help. Look at the application and its database.

      - alert: XdplimitAttacksUnsaved
        expr: xdplimit_attacks_unsaved == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Attacks on {{ $labels.interface }} cannot be written to the disk"
          description: The service's log names the cause. Floods are still limited.

      - alert: XdplimitNotifyLosingEvents
        expr: increase(xdplimit_notify_events_total{outcome!="sent"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.interface }} have not reached the notify command"
          description: The service's log names the cause.

      - alert: XdplimitRefusingMostTraffic
        expr: >
          sum without (verdict, reason) (rate(xdplimit_packets_total{verdict="refused"}[2m])) > 100
          > sum without (verdict, reason) (rate(xdplimit_packets_total{verdict!="refused"}[2m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.interface }} refuses more packets than it passes"
          description: Either a flood or a limit that is too tight. See `xdplimit top`.

      - alert: XdplimitForgettingSources
        expr: >
          rate(xdplimit_table_lost_slots_total[5m]) > 0
          and xdplimit_table_used_slots / xdplimit_table_slots > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Limit {{ $labels.limit }} has more sources in debt than max-sources"
          description: A forgotten source gets a fresh burst. Raise max-sources.

      - alert: XdplimitPenaltiesNearlyFull
        expr: >
          sum without (origin, group) (
            xdplimit_bans{origin="penalty"} or xdplimit_group_live_members{origin="penalty"}
          ) > 0.9 * 65536
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.interface }} is running out of room for penalties"
          description: Beyond 65,536, sources are limited but not penalised. Shorten the penalty.

      - alert: XdplimitChangeUnconfirmed
        expr: xdplimit_change_unconfirmed == 1
        for: 2m
        labels: {severity: info}
        annotations:
          summary: "The last change to {{ $labels.interface }} will undo itself"
          description: Keep it with `xdplimit confirm`.
