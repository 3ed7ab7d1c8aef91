# Run by test_inputs.py, with `promtool test rules`.
rule_files: [../../workers/alerts.yml]
evaluation_interval: 1m
tests:
  - name: all is well, while one of two workers is replaced
    interval: 1m
    input_series:
      - {series: 'streamnb_up{model="m", instance="a"}', values: 1x5 stale}
      - {series: 'streamnb_up{model="m", instance="b"}', values: 1x20}
      - {series: 'streamnb_overflowed_total{model="m"}', values: 7x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
  - name: a worker of a pattern that has no model yet
    interval: 1m
    input_series:
      - {series: streamnb_models, values: 0x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
  - name: every worker is dead
    interval: 1m
    input_series:
      - {series: 'streamnb_up{model="m"}', values: 1x5 stale}
      - {series: streamnb_models, values: 1x5 stale}
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="StreamnbNoWorker"}', value: 1}
          - {labels: '{alertname="StreamnbModelGone", model="m"}', value: 1}
  - name: each other fault, in a model of its own
    interval: 1m
    input_series:
      - {series: 'streamnb_up{model="down"}', values: 1x5 0x15}
      - {series: 'streamnb_up{model="gone"}', values: 1x5 stale}
      - {series: 'streamnb_trouble{model="trouble", cause="upgrade"}', values: 1x20}
      - {series: 'streamnb_backlog{model="behind"}', values: 20000x20}
      - {series: 'streamnb_input_wrong{model="input", feature="x"}', values: 1x20}
      - {series: 'streamnb_lost_total{model="lost"}', values: 0x9 3x10}
      - {series: 'streamnb_overflowed_total{model="full"}', values: 0+5x20}
      - {series: 'streamnb_predictions_dropped_total{model="drops"}', values: 0+5x20}
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="StreamnbDown", model="down"}', value: 1}
          - {labels: '{alertname="StreamnbModelGone", model="gone"}', value: 1}
          - {labels: '{alertname="StreamnbTrouble", model="trouble"}', value: 1}
          - {labels: '{alertname="StreamnbBehind", model="behind"}', value: 1}
          - {labels: '{alertname="StreamnbInputWrong", model="input"}', value: 1}
          - {labels: '{alertname="StreamnbLostEvents", model="lost"}', value: 1}
          - {labels: '{alertname="StreamnbOverflow", model="full"}', value: 1}
          - {labels: '{alertname="StreamnbPredictionsDropped", model="drops"}', value: 1}
