errors:
    - file: refused.yaml
      hint: did you mean `Service`?
      line: 9
      message: 'Servise/web: unknown kind `Servise` in v1'
      severity: error
    - file: refused.yaml
      hint: take those steps in their order, which leaves everything running; then pass --take-over
      line: 8
      message: ConfigMap/flux in shop belongs to Flux's Kustomization apps
      notes:
        - 1. suspend any Kustomization above it first, or it is made again or pruned
        - 2. flux suspend kustomization apps
        - 3. flux delete kustomization apps
      severity: error
    - file: refused.yaml
      hint: add its Namespace to the manifests, or create it first
      line: 10
      message: 'Service/web: the namespace nowhere does not exist'
      severity: error
    - file: refused.yaml
      hint: undo the change, or pass --replace-immutable to delete the object and create it again
      line: 7
      message: 'ConfigMap/frozen: data: Forbidden: field is immutable when `immutable` is set'
      severity: error
