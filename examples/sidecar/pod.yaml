# gsymfs as a native sidecar (Kubernetes 1.29 or later): it is ready before the application starts,
# and ends after it. The claim `binaries` holds the application's binaries or debug files.
apiVersion: v1
kind: Pod
metadata:
  name: app-with-gsymfs
spec:
  automountServiceAccountToken: false
  initContainers:
    - name: gsymfs
      image: gsymfs
      imagePullPolicy: IfNotPresent
      restartPolicy: Always
      args: [mount, /gsym/mnt, --mkdir, --allow-other, --cache-size, 2G,
             --scan, /binaries, --root, /binaries]
      securityContext:
        # Kubernetes allows Bidirectional propagation to privileged containers only.
        privileged: true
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
        # The mountpoint's parent is shared, so that the application outlives a restart of gsymfs.
        - {name: gsym, mountPath: /gsym, mountPropagation: Bidirectional}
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
    - name: cache
      emptyDir: {}
