apiVersion: apps/v1
kind: Deployment
metadata:
  name: windlass-agent
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: windlass-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: windlass-agent}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      serviceAccountName: windlass-agent
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: windlass-agent}
      containers:
      - name: agent
        image: windlass
        args: [agent, --listen=0.0.0.0:9464]
        envFrom:
        # WINDLASS_REPO, and if need be WINDLASS_REF, WINDLASS_PATH, WINDLASS_INTERVAL and SOPS_AGE_KEY.
        # WINDLASS_WEBHOOK_LISTEN=0.0.0.0:9465 and WINDLASS_WEBHOOK_SECRET turn the push hook on.
        - secretRef: {name: windlass-agent}
        ports:
        - {name: http, containerPort: 9464}
        - {name: webhook, containerPort: 9465}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
        readinessProbe:
          httpGet: {path: /readyz, port: http}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: ssh, mountPath: /tmp/.ssh, readOnly: true}
      volumes:
      - name: tmp
        emptyDir: {}
      # For a repository that is reached by SSH: id_ed25519 and known_hosts.
      - name: ssh
        secret: {secretName: windlass-agent-ssh, optional: true, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: windlass-agent
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: windlass-agent}
