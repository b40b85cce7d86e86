# gsymfs as native sidecars (Kubernetes 1.29 or later): they are ready before the application starts,
# and end after it. The claim `binaries` holds the application's binaries or debug files.
apiVersion: v1
kind: Pod
metadata:
  name: app-with-gsymfs
spec:
  automountServiceAccountToken: false
  initContainers:
    # Open files last as long as this container. It has no probe, because `gsymfs health` fails
    # whenever the server is away.
    - name: keeper
      image: gsymfs:keeper
      imagePullPolicy: IfNotPresent
      restartPolicy: Always
      args: [keep, /gsym/mnt, --mkdir, --allow-other, --socket, /keeper/socket]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 64Mi}
      securityContext:
        # Kubernetes allows Bidirectional propagation to privileged containers only.
        privileged: true
        readOnlyRootFilesystem: true
      volumeMounts:
        # The mountpoint's parent is shared, so that the application sees a new keeper's mount.
        - {name: gsym, mountPath: /gsym, mountPropagation: Bidirectional}
        - {name: socket, mountPath: /keeper}
    # This one can be killed, for memory or by its probe, under its readers.
    - name: gsymfs
      image: gsymfs
      imagePullPolicy: IfNotPresent
      restartPolicy: Always
      args: [mount, --attach, /keeper/socket, --cache-size, 2G,
             --scan, /binaries, --root, /binaries]
      # Workers get three quarters of the limit. An input that needs more fails alone.
      resources:
        requests: {cpu: 100m, memory: 512Mi}
        limits: {memory: 2Gi}
      securityContext:
        allowPrivilegeEscalation: false
        # These open a path as its caller; with --no-paths they can go.
        capabilities: {drop: [ALL], add: [SETUID, SETGID]}
        readOnlyRootFilesystem: true
      startupProbe:
        exec: {command: [gsymfs, health, /gsym/mnt]}
        periodSeconds: 1
        timeoutSeconds: 10
        failureThreshold: 60
      livenessProbe:
        exec: {command: [gsymfs, health, /gsym/mnt]}
        timeoutSeconds: 10
      volumeMounts:
        # Only the probes need the mount.
        - {name: gsym, mountPath: /gsym, mountPropagation: HostToContainer}
        - {name: socket, mountPath: /keeper}
        - {name: binaries, mountPath: /binaries/app, readOnly: true}
        - {name: cache, mountPath: /var/cache/gsymfs}
  containers:
    # Put your own image here. It finds /gsym/mnt/<build-id>.gsym and /gsym/mnt/app/<name>.gsym.
    - name: app
      image: gsymfs
      imagePullPolicy: IfNotPresent
      command: [sleep, infinity]
      securityContext:
        runAsUser: 65534
        runAsGroup: 65534
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: gsym, mountPath: /gsym, mountPropagation: HostToContainer}
        - {name: binaries, mountPath: /app, readOnly: true}
  volumes:
    - name: gsym
      emptyDir: {medium: Memory}
    - name: binaries
      persistentVolumeClaim: {claimName: binaries, readOnly: true}
    - name: socket
      emptyDir: {medium: Memory}
    - name: cache
      emptyDir: {}
