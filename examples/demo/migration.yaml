# A hook: it runs to completion before anything else is written, whenever the manifests have changed.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    argocd.argoproj.io/hook: PreSync
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox.windlass.dev/run-time: 1s
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: registry.example/bookshop:1.0
          args: [migrate]
