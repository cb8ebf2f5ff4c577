# For `promtool test rules`. Each tenant or node is named after what is wrong with it, and "healthy" raises no alert.
rule_files:
  - ../../../deploy/monitoring/alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'gorun_tenant_refused_allocations_total{tenant="healthy"}', values: 3+0x40}
      - {series: 'gorun_tenant_refused_allocations_total{tenant="refused"}', values: 0+1x40}

      - {series: 'gorun_tenant_memory_used_bytes{tenant="healthy"}', values: 50+0x40}
      - {series: 'gorun_tenant_memory_limit_bytes{tenant="healthy"}', values: 100+0x40}
      - {series: 'gorun_tenant_memory_used_bytes{tenant="full"}', values: 99+0x40}
      - {series: 'gorun_tenant_memory_limit_bytes{tenant="full"}', values: 100+0x40}

      # Each has a share of 25%. One gets it and waits for the rest of the time, one is idle, and one waits in vain.
      - {series: 'gorun_tenant_compute_limit_ratio{tenant="healthy"}', values: 0.25+0x40}
      - {series: 'gorun_tenant_processes{tenant="healthy"}', values: 1+0x40}
      - {series: 'gorun_tenant_compute_seconds_total{tenant="healthy"}', values: 0+15x40}
      - {series: 'gorun_tenant_throttled_seconds_total{tenant="healthy"}', values: 0+45x40}
      - {series: 'gorun_tenant_compute_limit_ratio{tenant="idle"}', values: 0.25+0x40}
      - {series: 'gorun_tenant_processes{tenant="idle"}', values: 1+0x40}
      - {series: 'gorun_tenant_compute_seconds_total{tenant="idle"}', values: 0+1x40}
      - {series: 'gorun_tenant_throttled_seconds_total{tenant="idle"}', values: 0+0x40}
      - {series: 'gorun_tenant_compute_limit_ratio{tenant="starved"}', values: 0.25+0x40}
      - {series: 'gorun_tenant_processes{tenant="starved"}', values: 1+0x40}
      - {series: 'gorun_tenant_compute_seconds_total{tenant="starved"}', values: 0+3x40}
      - {series: 'gorun_tenant_throttled_seconds_total{tenant="starved"}', values: 0+57x40}

      - {series: 'gorun_tenant_stopped{tenant="healthy"}', values: 0+0x40}
      - {series: 'gorun_tenant_stopped{tenant="stopped"}', values: 1+0x40}

      # A GPU with no tenant may be used by anyone.
      - {series: 'gorun_gpu_outside_processes{instance="healthy", uuid="a"}', values: 1+0x40}
      - {series: 'gorun_gpu_outside_processes{instance="intruded", uuid="b"}', values: 1+0x40}
      - {series: 'gorun_tenant_compute_seconds_total{instance="intruded", uuid="b"}', values: 0+1x40}

      - {series: 'up{job="other", instance="healthy"}', values: 0+0x40}
      - {series: 'up{job="gorun", instance="down"}', values: 1 0+0x39}
      - {series: 'gorun_tenants{job="gorun", instance="down"}', values: "0"}

    promql_expr_test:
      - eval_time: 40m
        expr: count by (alertname, tenant, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="GorunAllocationsRefused", tenant="refused"}', value: 1}
          - {labels: '{alertname="GorunTenantNearItsCap", tenant="full"}', value: 1}
          - {labels: '{alertname="GorunTenantBelowItsShare", tenant="starved"}', value: 1}
          - {labels: '{alertname="GorunTenantStopped", tenant="stopped"}', value: 1}
          - {labels: '{alertname="GorunProcessesOutsideTheInterposer", instance="intruded"}', value: 1}
          - {labels: '{alertname="GorunMetricsDown", instance="down"}', value: 1}
