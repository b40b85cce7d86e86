# Replicas of `gsymfs serve` that share one S3 store, at http://gsymfs:8002. The image is that of
# ../sidecar/Containerfile. Name your bucket under --remote, and make two secrets first:
#   kubectl create secret generic gsymfs-tokens --from-file=read=read.txt --from-file=upload=upload.txt
#   kubectl create secret generic gsymfs-s3 --from-env-file=s3.env
# s3.env sets AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, and AWS_REGION or AWS_ENDPOINT_URL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gsymfs
spec:
  replicas: 2
  selector:
    matchLabels: {app: gsymfs-serve}
  template:
    metadata:
      labels: {app: gsymfs-serve}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause, --max-wait for the requests under way, and 20 seconds for what is owed to the store.
      terminationGracePeriodSeconds: 340
      securityContext:
        fsGroup: 65534
      containers:
        - name: gsymfs
          image: gsymfs
          imagePullPolicy: IfNotPresent
          # An upload is acknowledged once the store has it, so a replica can lose its cache.
          args: [serve, --listen, "0.0.0.0:8002", --remote, "s3://symbols/fleet",
                 --token-file, /tokens/read, --upload-token-file, /tokens/upload,
                 --cache, /var/cache/gsymfs/cache.db, --cache-size, 10G, --max-body, 2G, --max-wait, "300"]
          env:
            - {name: TMPDIR, value: /tmp}
          envFrom:
            - secretRef: {name: gsymfs-s3}
          ports:
            - {name: http, containerPort: 8002}
          # Workers get three quarters of the memory limit. An input that needs more fails alone.
          # The disk holds the cache, four times --max-body, and what packages unpack to.
          resources:
            requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 20Gi}
            limits: {memory: 4Gi, ephemeral-storage: 40Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # /health does not ask the store, so an outage there restarts no replica.
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # SIGTERM closes the port at once, so the Service must have stopped sending to it.
            preStop:
              exec: {command: [sleep, "10"]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/gsymfs}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /tokens, readOnly: true}
      volumes:
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        - name: tokens
          secret: {secretName: gsymfs-tokens, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: gsymfs
spec:
  selector: {app: gsymfs-serve}
  ports:
    - {name: http, port: 8002, targetPort: http}
