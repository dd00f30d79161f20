apiVersion: apps/v1
kind: Deployment
metadata:
  name: sales-tax
spec:
  replicas: 2
  selector:
    matchLabels: {app: sales-tax}
  template:
    metadata:
      labels: {app: sales-tax}
      annotations:
        sandbox.windlass.dev/log: |
          INFO  loading the rates of 50 states
          INFO  listening on :8080
    spec:
      containers:
      - name: sales-tax
        image: registry.example/shop/sales-tax:1.2.0
        ports: [{name: http, containerPort: 8080}]
        readinessProbe:
          httpGet: {path: /healthz, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: sales-tax
spec:
  selector: {app: sales-tax}
  ports: [{name: http, port: 80, targetPort: http}]
