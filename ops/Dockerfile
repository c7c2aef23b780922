# Build from the repository's root: docker build -f ops/Dockerfile -t berth:latest .
# The base has to have glibc, since the CEL library has no wheel for musl.
FROM python:3.11.13-slim-bookworm AS base

FROM base AS build
COPY . /source
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM base
COPY --from=build /opt/venv /opt/venv
COPY ops/entrypoint.sh /opt/berth/entrypoint.sh
COPY ops/generate_secrets.py /opt/berth/generate_secrets.py
COPY examples /opt/berth/examples
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home --home-dir /data berth && chmod -R a+rX /opt/berth \
    && install -d -o berth -g berth /data /run/berth/nats /run/berth/bus /run/berth/database /run/berth/prometheus
ENV PATH=/opt/venv/bin:$PATH
USER 10001
WORKDIR /data
ENTRYPOINT ["sh", "/opt/berth/entrypoint.sh"]
CMD ["--help"]
