# In production, checkout rolls out by canary. With no trafficRouting, the ratio of the pods is the weight.
apiVersion: windlass.dev/v1
kind: Canary
metadata:
  name: checkout
spec:
  service: checkout
  steps:
  - setWeight: 20
  - analysis:
      templates: [{templateName: checkout-health}]
  - pause: {}
  - setWeight: 60
  - analysis:
      templates: [{templateName: checkout-health}]
---
# The demo puts the address of its own server of metrics in the place of metrics.example.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: checkout-health
spec:
  metrics:
  - name: success-percent
    count: 5
    interval: 1s
    successCondition: result >= 99
    provider:
      web: {url: "http://metrics.example/success-percent", jsonPath: "{$.value}"}
  - name: latency-p95-ms
    count: 5
    interval: 1s
    successCondition: result < 250
    provider:
      web: {url: "http://metrics.example/latency-p95-ms", jsonPath: "{$.value}"}
