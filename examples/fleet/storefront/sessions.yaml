# No wave is named, so this is wave 0.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sessions
spec:
  replicas: 1
  selector:
    matchLabels: {app: sessions}
  template:
    metadata:
      labels: {app: sessions}
      annotations:
        sandbox.windlass.dev/log: |
          INFO  ready to accept connections on :6379
    spec:
      containers:
      - name: sessions
        image: registry.example/shop/sessions:7.4
        ports: [{name: cache, containerPort: 6379}]
---
apiVersion: v1
kind: Service
metadata:
  name: sessions
spec:
  selector: {app: sessions}
  ports: [{name: cache, port: 6379, targetPort: cache}]
