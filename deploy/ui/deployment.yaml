apiVersion: apps/v1
kind: Deployment
metadata:
  name: windlass-ui
spec:
  # Sessions, plans and runs are kept in memory.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: windlass-ui}
  template:
    metadata:
      labels: {app.kubernetes.io/name: windlass-ui}
    spec:
      serviceAccountName: windlass-ui
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: ui
        image: windlass
        args:
        - ui
        - --listen=0.0.0.0:7470
        # These two are for `kubectl port-forward`. Add the host of your Ingress.
        - --host=localhost
        - --host=127.0.0.1
        # Add --sign-in to let visitors see and act with their own Kubernetes rights.
        env:
        # Without the Secret, a random token is printed to the pod's log.
        - name: WINDLASS_UI_TOKEN
          valueFrom:
            secretKeyRef: {name: windlass-ui, key: token, optional: true}
        ports:
        - {name: http, containerPort: 7470}
        # No path answers without a token.
        readinessProbe:
          tcpSocket: {port: http}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: tmp
        emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: windlass-ui
spec:
  selector: {app.kubernetes.io/name: windlass-ui}
  ports:
  - {name: http, port: 80, targetPort: http}
