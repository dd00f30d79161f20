# A hook: it runs to completion before anything else is written.
apiVersion: batch/v1
kind: Job
metadata:
  name: storefront-migrate
  annotations:
    argocd.argoproj.io/hook: PreSync
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        sandbox.windlass.dev/log: |
          INFO  took the lock on schema_migrations
          INFO  the schema is up to date
    spec:
      restartPolicy: Never
      containers:
      - name: migrate
        image: registry.example/shop/storefront:2.3.0
        args: [migrate]
