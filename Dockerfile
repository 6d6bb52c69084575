# BASE is any image of the Debian family with Python 3.11 or later, its venv module and its headers.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/feedline && /opt/feedline/bin/pip install --no-cache-dir '.[s3]'

FROM ${BASE}
# For an object store over HTTPS. Not every base has them.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
# The number is fixed so that other containers can join the group. New volumes copy these folders' owner.
RUN groupadd --gid 10001 feedline \
    && useradd --uid 10001 --gid feedline --no-create-home --shell /usr/sbin/nologin feedline \
    && install -d -o feedline -g feedline /run/feedline /var/cache/feedline \
    && install -d /etc/feedline /data
COPY --from=build /opt/feedline /opt/feedline
COPY configs/feedline.toml /etc/feedline/
ENV PATH=/opt/feedline/bin:$PATH \
    FEEDLINE_ENDPOINT=ipc:///run/feedline/feedline.sock \
    FEEDLINE_CACHE=/var/cache/feedline
USER 10001:10001
# Indexing an LMDB may take hours. Trainers wait for it, and a stalled indexing ends the daemon.
HEALTHCHECK --interval=15s --timeout=10s --start-period=10m CMD ["feedline", "status", "--allow-starting"]
ENTRYPOINT ["feedline"]
CMD ["serve", "--config", "/etc/feedline/feedline.toml"]
