# A pool of daemons at tcp://feedline-pool:7455. It needs the Secrets of keys.yaml, and a claim `datasets`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: feedline-pool
data:
  feedline.toml: |
    endpoints = ["ipc:///run/feedline/feedline.sock", "tcp://0.0.0.0:7455"]
    secret_key = "/etc/feedline-keys/server.key_secret"
    allowed_keys = ["/etc/feedline-keys/trainer.key"]

    [datasets]
    train = "/data/train"
---
apiVersion: v1
kind: Service
metadata:
  name: feedline-pool
spec:
  # Headless: the name resolves to every ready pod, and the client spreads its steps over them.
  clusterIP: None
  selector: {app.kubernetes.io/name: feedline-pool}
  ports:
    - {name: batches, port: 7455}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: feedline-pool
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: feedline-pool}
  template:
    metadata:
      labels: {app.kubernetes.io/name: feedline-pool}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: feedline-pool}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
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
            limits: {cpu: "16", memory: 32Gi}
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
            - {name: keys, mountPath: /etc/feedline-keys, readOnly: true}
          ports:
            - {name: batches, containerPort: 7455}
      volumes:
        - {name: config, configMap: {name: feedline-pool}}
        # Read-only here too, or fsGroup would change the group of every file.
        - {name: data, persistentVolumeClaim: {claimName: datasets, readOnly: true}}
        - {name: socket, emptyDir: {}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        # 288 is the mode 0440.
        - {name: keys, secret: {secretName: feedline-pool-keys, defaultMode: 288}}
