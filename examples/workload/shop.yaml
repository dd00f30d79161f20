# yaml-language-server: $schema=../../schemas/workload.json
# See the objects with `windlass render examples/workload`, and deploy them with
# `windlass apply examples/workload --app shop`.
apiVersion: windlass.dev/v1
kind: Workload
metadata:
  name: shop
spec:
  image: nginx:1.29
  ports: [{name: http, port: 80}]
  probes:
    readiness: {httpGet: {path: /}}
  config:
    mountPath: /usr/share/nginx/html
    files:
      index.html: |
        <h1>The shop is open</h1>
  hpa: {minReplicas: 2, maxReplicas: 10}
  loadBalancers:
  - {type: nginx, host: shop.example.com}
