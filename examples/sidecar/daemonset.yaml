# One gsymfs on each node, serving IDs at /run/gsymfs/mnt from the node's /usr/lib/debug.
# A pod reaches it with a hostPath volume of /run/gsymfs, mounted with HostToContainer propagation.
# Add --debuginfod or --remote to the arguments for more sources.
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
          args: [mount, /gsym/mnt, --mkdir, --allow-other, --no-paths]
          securityContext:
            # Kubernetes allows Bidirectional propagation to privileged containers only.
            privileged: true
            readOnlyRootFilesystem: true
          readinessProbe:
            exec: {command: [gsymfs, health, /gsym/mnt]}
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [gsymfs, health, /gsym/mnt]}
            timeoutSeconds: 10
          volumeMounts:
            # The mountpoint's parent is shared, so that other pods outlive a restart of gsymfs.
            - {name: gsym, mountPath: /gsym, mountPropagation: Bidirectional}
            - {name: debug, mountPath: /usr/lib/debug, readOnly: true}
            - {name: cache, mountPath: /var/cache/gsymfs}
      volumes:
        - name: gsym
          hostPath: {path: /run/gsymfs, type: DirectoryOrCreate}
        - name: debug
          hostPath: {path: /usr/lib/debug, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: /var/cache/gsymfs, type: DirectoryOrCreate}
