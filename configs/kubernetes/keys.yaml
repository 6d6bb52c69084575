# A template: a daemon refuses to start with these values. To make both Secrets with real keys:
#   feedline keygen server && feedline keygen trainer
#   kubectl create secret generic feedline-pool-keys --from-file=server.key_secret --from-file=trainer.key
#   kubectl create secret generic feedline-trainer-keys --from-file=trainer.key_secret --from-file=server.key
apiVersion: v1
kind: Secret
metadata:
  name: feedline-pool-keys
stringData:
  server.key_secret: REPLACE with the content of server.key_secret
  trainer.key: REPLACE with the content of trainer.key
---
apiVersion: v1
kind: Secret
metadata:
  name: feedline-trainer-keys
stringData:
  trainer.key_secret: REPLACE with the content of trainer.key_secret
  server.key: REPLACE with the content of server.key
