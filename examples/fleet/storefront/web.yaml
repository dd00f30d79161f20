apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront
data:
  SESSIONS: sessions:6379
  PRODUCTS_PER_PAGE: "20"
  WISH_LISTS: "off"
---
apiVersion: v1
kind: Secret
metadata:
  name: storefront
stringData:
  COOKIE_KEY: sample-cookie-key-of-the-demo
---
# Wave 1 starts once all of wave 0 is healthy.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  annotations:
    argocd.argoproj.io/sync-wave: "1"
spec:
  replicas: 3
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
      annotations:
        sandbox.windlass.dev/log: |
          INFO  connected to sessions:6379
          INFO  listening on :8080
          INFO  GET / 200 12ms
          INFO  GET /products/1042 200 31ms
          WARN  GET /products/977 404 4ms
          INFO  POST /basket 201 18ms
    spec:
      containers:
      - name: storefront
        image: registry.example/shop/storefront:2.3.0
        ports: [{name: http, containerPort: 8080}]
        readinessProbe:
          httpGet: {path: /healthz, port: http}
        envFrom:
        - configMapRef: {name: storefront}
        - secretRef: {name: storefront}
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
spec:
  selector: {app: storefront}
  ports: [{name: http, port: 80, targetPort: http}]
