# Prometheus alert rules for workers that run with --metrics-port.
groups:
  - name: streamnb
    rules:
      # A dead worker's series are absent, and so never 0.
      - alert: StreamnbNoWorker
        expr: absent(streamnb_up) and absent(streamnb_models)
        for: 1m
        annotations:
          summary: "No streamnb worker is running, or none is being scraped."
      - alert: StreamnbModelGone
        expr: max by (model) (max_over_time(streamnb_up[1h])) >= 0 unless max by (model) (streamnb_up)
        for: 1m
        annotations:
          summary: "No worker serves {{ $labels.model }} any more. If it was deleted, this ends within an hour."
      - alert: StreamnbDown
        expr: max by (model) (streamnb_up) == 0
        for: 1m
        annotations:
          summary: "No worker follows the log of {{ $labels.model }}."
      - alert: StreamnbTrouble
        expr: max by (model, cause) (streamnb_trouble) == 1
        for: 1m
        annotations:
          summary: "{{ $labels.model }}: {{ $labels.cause }} is at stake. `streamnb health` says why."
      - alert: StreamnbBehind
        expr: min by (model) (streamnb_backlog) > 10000
        for: 10m
        annotations:
          summary: "{{ $labels.model }} is not keeping up with its events."
      - alert: StreamnbInputWrong
        expr: max by (model, feature) (streamnb_input_wrong) == 1
        for: 5m
        annotations:
          summary: "{{ $labels.model }}: {{ $labels.feature }} looks wrong in requests. `streamnb status` says how."
      - alert: StreamnbLostEvents
        expr: max by (model) (increase(streamnb_lost_total[15m])) > 0
        annotations:
          summary: "Redis lost entries of {{ $labels.model }}."
      - alert: StreamnbOverflow
        expr: max by (model) (increase(streamnb_overflowed_total[15m])) > 0
        annotations:
          summary: "{{ $labels.model }} is at a limit, and ignores new values. `streamnb status` names the feature."
      - alert: StreamnbPredictionsDropped
        expr: max by (model) (increase(streamnb_predictions_dropped_total[15m])) > 0
        annotations:
          summary: "{{ $labels.model }} has no room for the predictions that wait for labels."
