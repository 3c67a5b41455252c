# One monitor on every GPU node. Its namespace must allow the "privileged" Pod Security level.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sidelight
  labels: {app.kubernetes.io/name: sidelight}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sidelight}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sidelight}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # Other runtimes add no nvidia-smi. If the cluster lacks this class, see docs/fleet.md.
      runtimeClassName: nvidia
      hostPID: true # to see every pod's processes
      hostNetwork: true # for the node's name and its Ethernet counters
      automountServiceAccountToken: false
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: sidelight
          image: sidelight:0.3.0 # built from deploy/Dockerfile, in a registry of yours
          args: [monitor, --light, --dir, /var/lib/sidelight, --max-disk, 1G, --listen, ":9464"]
          env: # NVIDIA's runtime then adds nvidia-smi, without reserving a GPU
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 12
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined} # the default forbids reading other profiles' processes
            # Xid errors need /dev/kmsg, which only `privileged: true` opens to a container.
            capabilities:
              drop: [ALL]
              # SYS_ADMIN is only for kernels such as 5.15 and 6.1; see docs/monitor.md.
              add: [BPF, PERFMON, SYS_PTRACE, CHECKPOINT_RESTORE, DAC_READ_SEARCH, LEASE, SYSLOG, SYS_ADMIN]
          volumeMounts:
            - {name: recorder, mountPath: /var/lib/sidelight}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - name: recorder
          hostPath: {path: /var/lib/sidelight, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
