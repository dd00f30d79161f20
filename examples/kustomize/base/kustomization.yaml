apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- web.yaml
configMapGenerator:
- name: web
  literals:
  - LOG_LEVEL=debug
  - GREETING=Hello
