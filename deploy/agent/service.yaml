# The push hook alone, for an Ingress or a route of yours. Nothing listens there until the hook is turned on.
apiVersion: v1
kind: Service
metadata:
  name: windlass-agent-webhook
spec:
  selector: {app.kubernetes.io/name: windlass-agent}
  # An agent that has read no project is not ready, and has to hear of the push that mends that.
  publishNotReadyAddresses: true
  ports:
  - {name: http, port: 80, targetPort: webhook}
