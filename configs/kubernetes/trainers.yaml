# What a trainer's pod needs so that `feedline.connect()` works with no arguments. Add your image and GPUs.
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer-on-node
spec:
  template:
    spec:
      restartPolicy: Never
      securityContext:
        # The group of the daemon's sockets.
        supplementalGroups: [10001]
      containers:
        - name: trainer
          image: my-trainer
          env:
            - {name: FEEDLINE_ENDPOINT, value: "ipc:///run/feedline/feedline.sock"}
          volumeMounts:
            - {name: socket, mountPath: /run/feedline, readOnly: true}
      volumes:
        - {name: socket, hostPath: {path: /run/feedline, type: DirectoryOrCreate}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer-on-pool
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: my-trainer
          env:
            - {name: FEEDLINE_ENDPOINT, value: "tcp://feedline-pool:7455"}
            - {name: FEEDLINE_KEY, value: /etc/feedline-keys/trainer.key_secret}
            - {name: FEEDLINE_SERVER_KEY, value: /etc/feedline-keys/server.key}
          volumeMounts:
            - {name: keys, mountPath: /etc/feedline-keys, readOnly: true}
      volumes:
        - {name: keys, secret: {secretName: feedline-trainer-keys}}
