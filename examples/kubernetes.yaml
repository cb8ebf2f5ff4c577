# Two pods of an indexed Job. Each finds its rank in JOB_COMPLETION_INDEX. This has not been run on a cluster.
apiVersion: v1
kind: Secret
metadata:
  name: train
stringData:
  token: replace-with-a-random-secret # openssl rand -hex 32
---
apiVersion: v1
kind: Service # gives pod 0 the name train-0.train
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: train
          image: example.com/your-image-with-gorun
          command: [gorun, --nnodes=2, --master-addr=train-0.train, --nproc=gpu, --max-restarts=2, train.py]
          env:
            - name: GORUN_TOKEN
              valueFrom:
                secretKeyRef: {name: train, key: token}
          resources:
            limits:
              nvidia.com/gpu: 8
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        # A container's own /dev/shm has 64 MB, too little for NCCL with 8 ranks, or for PyTorch's data loaders.
        # What is used of this one counts against the pod's memory.
        - name: shm
          emptyDir: {medium: Memory}
