# No wave is named, so this is wave 0.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
      annotations:
        sandbox.windlass.dev/ready-after: 1s
    spec:
      containers:
        - name: cache
          image: registry.example/cache:7
---
apiVersion: v1
kind: Service
metadata:
  name: cache
spec:
  selector: {app: cache}
  ports:
    - port: 6379
