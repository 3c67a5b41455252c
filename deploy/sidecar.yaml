# A monitor for one pod, which sees only that pod's processes. Needs Kubernetes 1.30.
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
spec:
  # Other runtimes add no nvidia-smi. If the cluster lacks this class, see docs/fleet.md.
  runtimeClassName: nvidia
  shareProcessNamespace: true
  restartPolicy: Never
  initContainers:
    - name: sidelight
      restartPolicy: Always # a sidecar: it starts before the job and is stopped after it
      image: sidelight:0.3.0 # built from deploy/Dockerfile, in a registry of yours
      args: [monitor, --light, --dir, /recorder, --max-disk, 200M, --listen, ":9464"]
      ports:
        - {name: metrics, containerPort: 9464}
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {memory: 512Mi}
      securityContext:
        runAsUser: 0
        readOnlyRootFilesystem: true
        seccompProfile: {type: Unconfined}
        capabilities:
          drop: [ALL]
          # SYS_ADMIN is only for kernels such as 5.15 and 6.1; see docs/monitor.md.
          add: [BPF, PERFMON, SYS_PTRACE, CHECKPOINT_RESTORE, DAC_READ_SEARCH, LEASE, SYS_ADMIN]
      volumeMounts:
        - {name: recorder, mountPath: /recorder, subPathExpr: $(POD_NAME)}
      env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        # The trainer's GPUs are not the sidecar's. These show it all of the node's, so remove
        # them from a pod that has only some.
        - {name: NVIDIA_VISIBLE_DEVICES, value: all}
        - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
  containers:
    - name: trainer
      image: trainer:latest # yours, unchanged
      command: [torchrun, --nproc-per-node=8, train.py]
      env: # these become the labels pod and namespace
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
      resources:
        limits: {nvidia.com/gpu: 8}
  volumes:
    - name: recorder # a claim, because incidents must outlive the pod
      persistentVolumeClaim: {claimName: sidelight}
