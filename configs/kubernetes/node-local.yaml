# A daemon on each node, for that node's trainers: batches travel in shared memory, and no port is open.
apiVersion: v1
kind: ConfigMap
metadata:
  name: feedline-node
data:
  feedline.toml: |
    endpoints = ["ipc:///run/feedline/feedline.sock"]
    group = 10001

    [datasets]
    train = "/data/train"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: feedline-node
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: feedline-node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: feedline-node}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # The kubelet makes a hostPath for root, and fsGroup does not apply to one.
      # Remove this where the nodes already have both folders, owned by 10001.
      initContainers:
        - name: own-folders
          image: feedline:latest
          imagePullPolicy: IfNotPresent
          command: [chown, "10001:10001", /run/feedline, /var/cache/feedline]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: socket, mountPath: /run/feedline}
            - {name: cache, mountPath: /var/cache/feedline}
      containers:
        - name: feedline
          image: feedline:latest
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /etc/feedline/feedline.toml]
          env:
            # Where the probes ask.
            - {name: FEEDLINE_ENDPOINT, value: "ipc:///run/feedline/feedline.sock"}
          # The defaults of `decoders` and `memory` follow these limits.
          resources:
            limits: {cpu: "8", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Indexing an LMDB may take hours, so only readiness waits for it. A stalled indexing ends the daemon.
          startupProbe:
            exec: {command: [feedline, status, --allow-starting]}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 60
          readinessProbe:
            exec: {command: [feedline, status]}
            periodSeconds: 15
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [feedline, status, --allow-starting]}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          volumeMounts:
            - {name: config, mountPath: /etc/feedline, readOnly: true}
            - {name: data, mountPath: /data, readOnly: true}
            - {name: socket, mountPath: /run/feedline}
            - {name: cache, mountPath: /var/cache/feedline}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: feedline-node}}
        - {name: data, hostPath: {path: /srv/datasets, type: Directory}}
        - {name: socket, hostPath: {path: /run/feedline, type: DirectoryOrCreate}}
        - {name: cache, hostPath: {path: /var/cache/feedline, type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}
