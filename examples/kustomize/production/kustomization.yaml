apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
components:
- ../components/monitoring
namePrefix: prod-
images:
- name: nginx
  newTag: "1.29"
replicas:
- name: web
  count: 3
configMapGenerator:
- name: web
  behavior: merge
  literals:
  - LOG_LEVEL=warn
patches:
- path: resources.yaml
