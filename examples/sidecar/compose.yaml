# gsymfs beside an unprivileged application, on one Linux host.
# /run/gsymfs must lie on a shared mount, as it does under systemd. Binaries go in /srv/app.
services:
  # Open files last as long as this container. Its own tag keeps it out of upgrades.
  keeper:
    image: gsymfs:keeper
    command: [keep, /gsym/mnt, --mkdir, --allow-other, --socket, /keeper/socket]
    mem_limit: 64m
    restart: unless-stopped
    read_only: true
    network_mode: none
    devices: [/dev/fuse]
    cap_drop: [ALL]
    cap_add: [SYS_ADMIN]
    security_opt: [no-new-privileges, apparmor=unconfined]
    volumes:
      # The mountpoint's parent is shared, so that the application sees a new keeper's mount.
      - /run/gsymfs:/gsym:rshared
      - socket:/keeper

  # This one can be killed, or given a new image, under its readers.
  gsymfs:
    image: gsymfs
    command: [mount, --attach, /keeper/socket, --scan, /binaries, --root, /binaries]
    # Workers get three quarters of it. An input that needs more fails alone.
    mem_limit: 2g
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    # These open a path as its caller; with --no-paths they can go.
    cap_add: [SETUID, SETGID]
    security_opt: [no-new-privileges]
    volumes:
      # Only the health check needs the mount.
      - /run/gsymfs:/gsym:rslave
      - socket:/keeper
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
  socket: {}
