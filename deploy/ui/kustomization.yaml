# A shared, read-only page of the cluster's apps. docs/guides/ui.md says how to set it up, and how to let visitors act.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: windlass
resources:
- rbac.yaml
- deployment.yaml
