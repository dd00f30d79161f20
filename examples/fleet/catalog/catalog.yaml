apiVersion: apps/v1
kind: Deployment
metadata:
  name: catalog
spec:
  replicas: 2
  selector:
    matchLabels: {app: catalog}
  template:
    metadata:
      labels: {app: catalog}
      annotations:
        sandbox.windlass.dev/log: |
          INFO  loaded 18240 products
          INFO  listening on :8080
    spec:
      containers:
      - name: catalog
        image: registry.example/shop/catalog:1.8.2
        ports: [{name: http, containerPort: 8080}]
        readinessProbe:
          httpGet: {path: /healthz, port: http}
        env:
        - {name: LOG_LEVEL, value: info}
---
apiVersion: v1
kind: Service
metadata:
  name: catalog
spec:
  selector: {app: catalog}
  ports: [{name: http, port: 80, targetPort: http}]
