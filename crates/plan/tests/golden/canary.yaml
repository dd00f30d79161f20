# A new image and a new setting that go by canary, with traffic split by an ALB.
applied:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {level: info}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    replicas: 4
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec: {containers: [{name: main, image: 'web:1', envFrom: [{configMapRef: {name: settings}}]}]}
- &service {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- &ingress
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: web}
  spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
- &canary
  apiVersion: windlass.dev/v1
  kind: Canary
  metadata: {name: web}
  spec:
    service: web
    trafficRouting: {alb: {ingress: web, servicePort: 80}}
    steps: [{setWeight: 25}, {pause: {duration: 5m}}, {setWeight: 50}, {pause: {}}]
manifests:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {level: debug}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    replicas: 4
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec: {containers: [{name: main, image: 'web:2', envFrom: [{configMapRef: {name: settings}}]}]}
- *service
- *ingress
- *canary
