apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 5
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
      annotations:
        sandbox.windlass.dev/log: |
          INFO  listening on :8080
          INFO  POST /orders 201 142ms
          INFO  POST /orders 201 128ms
    spec:
      containers:
      - name: checkout
        image: registry.example/shop/checkout:3.0.4
        ports: [{name: http, containerPort: 8080}]
        readinessProbe:
          httpGet: {path: /healthz, port: http}
        lifecycle:
          preStop:
            exec: {command: [sleep, "5"]}
---
apiVersion: v1
kind: Service
metadata:
  name: checkout
spec:
  selector: {app: checkout}
  ports: [{name: http, port: 80, targetPort: http}]
