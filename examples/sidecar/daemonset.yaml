# One gsymfs on each node, serving IDs at /run/gsymfs/mnt from the node's /var/lib/gsymfs/debug.
# For nodes that have a /usr/lib/debug, name that instead, with the type Directory: on
# container-optimised hosts /usr is read-only.
# A pod reaches it with a hostPath volume of /run/gsymfs, mounted with HostToContainer propagation.
# Add --debuginfod or --remote to the server's arguments for more sources.
#
# Open files last as long as the keeper's pod, so that is apart from the server's, and is replaced
# only by hand. It has no probe, because `gsymfs health` fails whenever the server is away.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gsymfs-keeper
spec:
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: gsymfs-keeper}
  template:
    metadata:
      labels: {app: gsymfs-keeper}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: keeper
          image: gsymfs:keeper
          imagePullPolicy: IfNotPresent
          args: [keep, /gsym/mnt, --mkdir, --allow-other, --socket, /keeper/socket]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 64Mi}
          securityContext:
            # Kubernetes allows Bidirectional propagation to privileged containers only.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            # The mountpoint's parent is shared, so that other pods see a new keeper's mount.
            - {name: gsym, mountPath: /gsym, mountPropagation: Bidirectional}
            - {name: socket, mountPath: /keeper}
      volumes:
        - name: gsym
          hostPath: {path: /run/gsymfs, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: /run/gsymfs-keeper, type: DirectoryOrCreate}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gsymfs
spec:
  selector:
    matchLabels: {app: gsymfs}
  template:
    metadata:
      labels: {app: gsymfs}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: gsymfs
          image: gsymfs
          imagePullPolicy: IfNotPresent
          args: [mount, --attach, /keeper/socket, --no-paths]
          # Workers get three quarters of the limit. An input that needs more fails alone.
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          readinessProbe:
            exec: {command: [gsymfs, health, /gsym/mnt]}
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [gsymfs, health, /gsym/mnt]}
            timeoutSeconds: 10
          volumeMounts:
            # Only the probes need the mount.
            - {name: gsym, mountPath: /gsym, mountPropagation: HostToContainer}
            - {name: socket, mountPath: /keeper}
            - {name: debug, mountPath: /usr/lib/debug, readOnly: true}
            - {name: cache, mountPath: /var/cache/gsymfs}
      volumes:
        - name: gsym
          hostPath: {path: /run/gsymfs, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: /run/gsymfs-keeper, type: DirectoryOrCreate}
        - name: debug
          hostPath: {path: /var/lib/gsymfs/debug, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: /var/cache/gsymfs, type: DirectoryOrCreate}
