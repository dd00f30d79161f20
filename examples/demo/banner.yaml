# The demo's second release drops this file, so the object is pruned.
apiVersion: v1
kind: ConfigMap
metadata:
  name: opening-banner
data:
  text: Now open
