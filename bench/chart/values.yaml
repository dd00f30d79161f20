registry: registry.example.test
host: shop.example.test
components:
  web:
    port: 8080
    settings: {LOG_LEVEL: info, THREADS: "8", SESSION_MINUTES: "30", COMPRESSION: gzip}
  worker:
    port: 9090
    settings: {LOG_LEVEL: info, QUEUES: "mail,orders,reports", RETRIES: "5"}
resources:
  requests: {cpu: 1m, memory: 1Mi}
  limits: {memory: 256Mi}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
