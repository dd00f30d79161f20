# The agent, with rights over the whole cluster. docs/guides/agent.md says how to set it up, and how to give it less.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: windlass
resources:
- namespace.yaml
- rbac.yaml
- deployment.yaml
- service.yaml
