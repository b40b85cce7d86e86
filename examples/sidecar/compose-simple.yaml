# gsymfs in one container, beside an unprivileged application. Open files end with that container;
# in compose.yaml they do not.
# /run/gsymfs must lie on a shared mount, as it does under systemd. Binaries go in /srv/app.
services:
  gsymfs:
    image: gsymfs
    command: [mount, /gsym/mnt, --mkdir, --allow-other, --scan, /binaries, --root, /binaries]
    # Workers get three quarters of it. An input that needs more fails alone.
    mem_limit: 2g
    restart: unless-stopped
    read_only: true
    devices: [/dev/fuse]
    cap_drop: [ALL]
    # SYS_ADMIN mounts. The other two open a path as its caller; with --no-paths they can go.
    cap_add: [SYS_ADMIN, SETUID, SETGID]
    security_opt: [no-new-privileges, apparmor=unconfined]
    volumes:
      # The mountpoint's parent is shared, so that the application outlives a restart of gsymfs.
      - /run/gsymfs:/gsym:rshared
      - /srv/app:/binaries/app:ro
      - cache:/var/cache/gsymfs
    healthcheck:
      test: [CMD, gsymfs, health, /gsym/mnt]
      interval: 5s
      timeout: 10s

  # Put your own image here. It finds /gsym/mnt/<build-id>.gsym and /gsym/mnt/app/<name>.gsym.
  app:
    image: gsymfs
    entrypoint: [sleep, infinity]
    user: "65534:65534"
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    volumes:
      - /run/gsymfs:/gsym:rslave
      - /srv/app:/app:ro
    depends_on:
      gsymfs: {condition: service_healthy}

volumes:
  cache: {}
