apiVersion: v1
kind: ConfigMap
metadata: {name: platform}
data: {region: south}
---
apiVersion: v1
kind: Secret
metadata: {name: platform-token}
stringData: {token: issued-by-the-platform}
