# Serves the figures of each node's GPU tenants to Prometheus. It only reads, and no tenant depends on it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gorun-metrics
  namespace: kube-system
  labels:
    app.kubernetes.io/name: gorun-metrics
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gorun-metrics
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gorun-metrics
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9396"
    spec:
      nodeSelector:
        gpu: "on" # as for HAMi's device plugin
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      # Add "runtimeClassName: nvidia" if that is not the node's default runtime.
      hostPID: true # NVML knows processes by the host's PIDs
      automountServiceAccountToken: false
      containers:
        - name: metrics
          image: registry.example.com/hami-gorun:v2.10.0
          command: [gorun, gpu, metrics, --listen, "0.0.0.0:9396"]
          env:
            # These give it NVML, and take no GPU from the scheduler.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
          ports:
            - name: metrics
              containerPort: 9396
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: vgpulock
              mountPath: /tmp/vgpulock
              readOnly: true
      volumes:
        - name: vgpulock
          hostPath:
            path: /tmp/vgpulock
            type: DirectoryOrCreate
