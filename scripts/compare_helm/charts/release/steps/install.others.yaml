apiVersion: v1
kind: ConfigMap
metadata: {name: platform}
data: {region: north}
