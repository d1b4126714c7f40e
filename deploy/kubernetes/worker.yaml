# The pods that execute runs. No Service leads to them, so they need no preStop.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: threadkeep-worker
  labels:
    app.kubernetes.io/name: threadkeep
    app.kubernetes.io/component: worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  # Longer than the startup probe allows.
  progressDeadlineSeconds: 900
  selector:
    matchLabels:
      app.kubernetes.io/name: threadkeep
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: threadkeep
        app.kubernetes.io/component: worker
    spec:
      # THREADKEEP_DRAIN_TIMEOUT, then time to hand over what is left and to end MCP servers.
      terminationGracePeriodSeconds: 45
      # Or the Service called threadkeep would set THREADKEEP_PORT=tcp://… in every pod.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: threadkeep
              app.kubernetes.io/component: worker
      containers:
        - name: threadkeep
          image: threadkeep
          # Not `command`, which would replace the image's init process.
          args: [serve, --role, worker]
          ports:
            - {name: http, containerPort: 2024}
          envFrom:
            - configMapRef: {name: threadkeep}
            - secretRef: {name: threadkeep}
          env:
            # By name, so that a pod without it doesn't start. It would make a private database of its own.
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: threadkeep, key: DATABASE_URL}
          # Nothing answers until the migrations have run and the required MCP servers are up.
          startupProbe:
            httpGet: {path: /ok, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # Workers get no requests. This holds a rollout back until the new ones can work.
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          # /ok doesn't ask the database, so an outage restarts nothing. A node that blocks the event loop
          # delays it, so this waits longer than THREADKEEP_MAX_BLOCKED.
          livenessProbe:
            httpGet: {path: /ok, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 6
          # Room for the server and one npx server, as measured in docs/how-to/production.md.
          # Add what your graphs and other MCP servers use.
          # No CPU limit: one process uses one core, and throttling would delay its heartbeat and probes.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Only what npx and uvx download. All state is in PostgreSQL.
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
