apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
data:
  index.html: |
    <h1>Hello</h1>
