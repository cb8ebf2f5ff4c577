groups:
  - name: gorun
    rules:
      - alert: GorunAllocationsRefused
        expr: increase(gorun_tenant_refused_allocations_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} has been refused memory on GPU {{ $labels.gpu }} of {{ $labels.instance }}."
          description: "To raise its cap: gorun gpu limit {{ $labels.id }} --gpu-memory SIZE"

      # A caching allocator such as PyTorch's may sit near the cap without harm, so this is only information.
      - alert: GorunTenantNearItsCap
        expr: gorun_tenant_memory_used_bytes / gorun_tenant_memory_limit_bytes > 0.95
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.tenant }} uses {{ $value | humanizePercentage }} of its cap on GPU {{ $labels.gpu }}."

      # It waits for most of the time, so it is not simply idle.
      - alert: GorunTenantBelowItsShare
        expr: >-
          rate(gorun_tenant_compute_seconds_total[5m]) < 0.8 * gorun_tenant_compute_limit_ratio
          and rate(gorun_tenant_throttled_seconds_total[5m]) / gorun_tenant_processes > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} gets only {{ $value | humanizePercentage }} of GPU {{ $labels.gpu }}."
          description: The GPU's shares add up to over 100%, or a higher priority keeps it busy.

      - alert: GorunTenantStopped
        expr: gorun_tenant_stopped == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} is stopped, and still holds memory on GPU {{ $labels.gpu }}."

      - alert: GorunProcessesOutsideTheInterposer
        expr: gorun_gpu_outside_processes > 0 and on (instance, uuid) gorun_tenant_compute_seconds_total
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Shares on GPU {{ $labels.gpu }} of {{ $labels.instance }} do not hold against unlimited processes."

      - alert: GorunMetricsDown
        expr: up == 0 and on (job, instance) last_over_time(gorun_tenants[1d])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "gorun gpu metrics on {{ $labels.instance }} does not answer. Limits still hold."
