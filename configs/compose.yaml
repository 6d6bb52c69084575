# DATA=/srv/datasets TRAINER_IMAGE=my-trainer docker compose -f configs/compose.yaml up
# Batches travel in memory that is handed over the socket, so neither service needs shm_size or ipc: host.
name: feedline

services:
  feedline:
    build: ..
    image: feedline
    restart: unless-stopped
    # Remove this to serve TCP or metrics.
    network_mode: none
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
      test: [CMD, feedline, status]
      interval: 15s
      timeout: 10s
      # The first start indexes any LMDB that feedline did not write.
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
