# DATA=/srv/datasets TRAINER_IMAGE=my-trainer docker compose -f configs/compose.yaml up
# Batches travel in memory that is handed over the socket, so neither service needs shm_size or ipc: host.
name: feedline

services:
  feedline:
    build: ..
    image: feedline
    restart: unless-stopped
    # Set NETWORK=bridge to read an object store, or to serve TCP or metrics.
    network_mode: "${NETWORK:-none}"
    # Each is passed on if it is set; see docs/object-stores.md.
    environment:
      - AWS_ACCESS_KEY_ID
      - AWS_SECRET_ACCESS_KEY
      - AWS_SESSION_TOKEN
      - AWS_REGION
      - AWS_ENDPOINT_URL
      - AWS_SKIP_SIGNATURE
      - FEEDLINE_CACHE_LIMIT
      - FEEDLINE_OUTAGE_SECONDS
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    volumes:
      - socket:/run/feedline
      - cache:/var/cache/feedline
      - ./feedline.toml:/etc/feedline/feedline.toml:ro
      - "${DATA:?set DATA to the folder that holds your datasets}:/data:ro"
    healthcheck:
      # Indexing an LMDB may take hours. Trainers wait for it, and a stalled indexing ends the daemon.
      test: [CMD, feedline, status, --allow-starting]
      interval: 15s
      timeout: 10s
      start_period: 10m

  trainer:
    image: "${TRAINER_IMAGE:?set TRAINER_IMAGE to an image with your trainer and the feedline client}"
    depends_on:
      feedline:
        condition: service_healthy
    environment:
      FEEDLINE_ENDPOINT: ipc:///run/feedline/feedline.sock
    # The group of the daemon's sockets.
    group_add: ["10001"]
    volumes:
      - socket:/run/feedline:ro

volumes:
  socket:
  cache:
