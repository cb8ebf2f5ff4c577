# AWS p4de.24xlarge: eight A100s, and 400 Gb/s of EFA a node. Only all-reduce on two nodes was measured, so both
# bandwidths are the nominal ones, and the node's latency is NCCL's own figure.
schema: 1
name: a100-efa
source: nccl-tests in aws-samples/awsome-distributed-training 7217859 (MIT-0)
gpu: NVIDIA A100 80GB
gpu_memory: 81100MiB
node_link: {bandwidth: 300GB/s, latency: 3.4us}
network: {bandwidth: 50Gb/s, latency: 85.3us}
measured:
  - op: all-reduce
    nodes: 2
    gpus_per_node: 8
    times_us:
      8: 164.3
      16: 161.4
      32: 161.5
      64: 161
      128: 161.2
      256: 161.8
      512: 162.3
      1024: 165
      2048: 177.6
      4096: 169.4
      8192: 175.9
      16384: 193.4
      32768: 224.6
      65536: 227.4
      131072: 229.7
      262144: 238.2
      524288: 260.3
      1048576: 309.4
      2097152: 432.6
      4194304: 533.9
      8388608: 762.8
      16777216: 1191.8
      33554432: 1540.2
      67108864: 2644.6
      134217728: 3912.9
      268435456: 7201.7
      536870912: 13552
      1073741824: 26217
      2147483648: 51406
