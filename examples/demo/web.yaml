apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  CACHE: cache:6379
  BOOKS_PER_PAGE: "20"
---
# Wave 1 starts once all of wave 0 is healthy.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    argocd.argoproj.io/sync-wave: "1"
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        sandbox.windlass.dev/ready-after: 1s
    spec:
      containers:
        - name: web
          image: registry.example/bookshop:1.0
          envFrom:
            - configMapRef: {name: web}
