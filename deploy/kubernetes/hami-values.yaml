# Values for HAMi's chart that give pods gorun's interposer. The scheduler and the monitor stay HAMi's own.
#
#   helm upgrade --install hami hami-charts/hami --version 2.10.0 -n kube-system -f hami-values.yaml
#
# Drain a node first. The plugin overwrites the library in place, which can crash the pods that have it loaded.
devicePlugin:
  image:
    registry: registry.example.com # global.imageRegistry, if you set it, wins over this
    repository: hami-gorun
    tag: v2.10.0
  # A node changes over only when you delete its device-plugin pod.
  updateStrategy:
    type: OnDelete
    rollingUpdate: null
