# A daemon on each node that reads from an object store. Apply it in place of node-local.yaml, whose socket it takes.
# Give its service account a role that may read the bucket, or else make a Secret of AWS_...=VALUE lines:
#   kubectl create secret generic feedline-s3-keys --from-env-file=keys.env
apiVersion: v1
kind: ServiceAccount
metadata:
  name: feedline-s3
  # On EKS:
  # annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::ACCOUNT:role/ROLE"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: feedline-s3
data:
  feedline.toml: |
    endpoints = ["ipc:///run/feedline/feedline.sock"]
    group = 10001

    [datasets]
    train = "s3://my-bucket/train"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: feedline-s3
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: feedline-s3}
  template:
    metadata:
      labels: {app.kubernetes.io/name: feedline-s3}
    spec:
      serviceAccountName: feedline-s3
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
            # The bucket's. For another server than AWS's, add AWS_ENDPOINT_URL.
            - {name: AWS_REGION, value: us-east-1}
            # With room for the node's part and partition="pinned", only the first epoch downloads.
            - {name: FEEDLINE_CACHE_LIMIT, value: 200GiB}
          envFrom:
            - secretRef: {name: feedline-s3-keys, optional: true}
          # The defaults of `decoders` and `memory` follow these limits.
          resources:
            limits: {cpu: "8", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # An outage of the object store fails none of these, so the daemon can wait it out.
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
            - {name: socket, mountPath: /run/feedline}
            - {name: cache, mountPath: /var/cache/feedline}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: feedline-s3}}
        - {name: socket, hostPath: {path: /run/feedline, type: DirectoryOrCreate}}
        # It outlives the pod. Put it on the node's fastest disk, and not on the kubelet's, which evicts pods when it fills.
        - {name: cache, hostPath: {path: /var/cache/feedline, type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}
