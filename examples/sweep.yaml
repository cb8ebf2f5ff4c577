# What does each interposer cost? Run it with: gorun sweep -f examples/sweep.yaml --out runs/today
# The keys are the flags of `gorun sweep`, and a flag overrides its key.
workloads: [kernel-storm, allreduce, combined]
cases: balanced # kernel-storm's launch-bound case; the other workloads have only one
interposers:
  - none # the first is the baseline
  # With HAMi-core built, add each version that you want to compare:
  # - {name: hami, lib: /opt/hami-old/libvgpu.so, as: hami-old}
  # - {name: hami, lib: /usr/local/vgpu/libvgpu.so}
  - hami-model
  - optimized
nproc: [1, 2]
gpu-memory: 4g
rounds: 10
