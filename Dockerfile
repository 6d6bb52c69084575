# BASE is any image of the Debian family with Python 3.11 or later, its venv module and its headers.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/feedline && /opt/feedline/bin/pip install --no-cache-dir .

FROM ${BASE}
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
# The first start indexes any LMDB that feedline did not write.
HEALTHCHECK --interval=15s --timeout=10s --start-period=10m CMD ["feedline", "status"]
ENTRYPOINT ["feedline"]
CMD ["serve", "--config", "/etc/feedline/feedline.toml"]
