# For the Prometheus Operator, which does not read metrics.yaml's annotations.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gorun-metrics
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gorun-metrics
  podMetricsEndpoints:
    - port: metrics
      honorLabels: true # the labels pod and namespace are the tenant's, not the exporter's
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
