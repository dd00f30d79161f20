apiVersion: apps/v1
kind: Deployment
metadata:
  name: reviews
spec:
  replicas: 1
  selector:
    matchLabels: {app: reviews}
  template:
    metadata:
      labels: {app: reviews}
      annotations:
        sandbox.windlass.dev/log: |
          INFO  listening on :8080
    spec:
      containers:
      - name: reviews
        image: registry.example/shop/reviews:0.4.0
        ports: [{name: http, containerPort: 8080}]
        readinessProbe:
          httpGet: {path: /healthz, port: http}
        resources:
          limits: {memory: 128Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: reviews
spec:
  selector: {app: reviews}
  ports: [{name: http, port: 80, targetPort: http}]
