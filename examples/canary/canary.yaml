# Makes the Deployment of the same name roll out by canary. With no trafficRouting, the ratio of the pods is the weight.
apiVersion: windlass.dev/v1
kind: Canary
metadata:
  name: web
spec:
  service: web
  steps:
  - setWeight: 25
  - analysis:
      templates: [{templateName: smoke-test}]
  - pause: {}
  - setWeight: 50
  - pause: {duration: 2s}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: smoke-test
spec:
  metrics:
  - name: smoke-test
    provider:
      job:
        spec:
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
              - name: smoke-test
                image: example.com/smoke-test:1.0
                args: [http://web]
