apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 2
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
      annotations:
        sandbox.windlass.dev/log: |
          INFO  opened the index of products
          INFO  listening on :8080
          INFO  GET /search?q=kettle 200 9ms
    spec:
      containers:
      - name: search
        image: registry.example/shop/search:5.1.0
        ports: [{name: http, containerPort: 8080}]
        readinessProbe:
          httpGet: {path: /healthz, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: search
spec:
  selector: {app: search}
  ports: [{name: http, port: 80, targetPort: http}]
