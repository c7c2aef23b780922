# Berth with each service in its own container, on a simulated cluster. See docs/operations.md.
name: berth

x-image: &image
  image: berth:latest
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  BERTH_NATS_FILE: /run/berth/bus/url
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 60s

x-service: &service
  <<: *image
  restart: unless-stopped
  environment: *environment
  volumes: ["bus-secret:/run/berth/bus:ro"]
  depends_on:
    journal: { condition: service_healthy }
  healthcheck:
    <<: *probe
    test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/readyz')"]

services:
  # Generates the passwords and tokens once, each into a volume that only its users mount. It also builds the image.
  secrets:
    <<: *image
    build: { context: ., dockerfile: ops/Dockerfile }
    pull_policy: build
    entrypoint: [python, /opt/berth/generate_secrets.py]
    command:
      - --secrets=/run/berth
      - --data=/data
      - --nats=nats:4222
      - --published-nats=127.0.0.1:${BERTH_NATS_PORT:-4222}
    network_mode: none
    volumes:
      - nats-secret:/run/berth/nats
      - bus-secret:/run/berth/bus
      - database-secret:/run/berth/database
      - prometheus-secret:/run/berth/prometheus
      - gateway:/data

  nats:
    image: nats:2.10.29-alpine
    command: [--config, /etc/nats/nats.conf]
    restart: unless-stopped
    ports: ["127.0.0.1:${BERTH_NATS_PORT:-4222}:4222"]
    volumes:
      - ./ops/nats/nats.conf:/etc/nats/nats.conf:ro
      - nats-secret:/etc/nats/secrets:ro
      - nats:/data
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  postgres:
    image: postgres:17.6-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: berth
      POSTGRES_PASSWORD_FILE: /run/berth/database/password
    volumes:
      - database-secret:/run/berth/database:ro
      - postgres:/var/lib/postgresql/data
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host=127.0.0.1, --username=berth]

  journal:
    <<: *service
    command: [serve, journal, --listen, "127.0.0.1:8080"]
    environment:
      <<: *environment
      BERTH_DATABASE: postgresql://berth@postgres:5432/berth
      PGPASSFILE: /run/berth/database/pgpass
    volumes:
      - bus-secret:/run/berth/bus:ro
      - database-secret:/run/berth/database:ro
      - history:/data  # For backups and archives.
    depends_on:
      nats: { condition: service_healthy }
      postgres: { condition: service_healthy }

  inventory:
    <<: *service
    command: [serve, inventory, --listen, "127.0.0.1:8080"]

  orchestration:
    <<: *service
    command: [serve, orchestration, --listen, "127.0.0.1:8080"]

  accounting:
    <<: *service
    command: [serve, accounting, --listen, "127.0.0.1:8080"]

  allocation:
    <<: *service
    command: [serve, allocation, --listen, "127.0.0.1:8080"]

  simulator:
    <<: *service
    command: [serve, simulator, --listen, "127.0.0.1:8080"]

  gateway:
    <<: *service
    command: [serve, gateway, --listen, "0.0.0.0:8080"]
    environment:
      <<: *environment
      BERTH_DATA: /data
      BERTH_PUBLIC_URL: http://127.0.0.1:${BERTH_PORT:-8080}
      BERTH_TRACE_URL: http://127.0.0.1:${BERTH_JAEGER_PORT:-16686}/trace/{trace}
    ports: ["127.0.0.1:${BERTH_PORT:-8080}:8080"]
    volumes:
      - bus-secret:/run/berth/bus:ro
      - gateway:/data

  example:
    <<: *image
    command: [apply, -f, /opt/berth/examples/finetune/cluster.yaml]
    environment:
      BERTH_NATS_FILE: /run/berth/bus/url
    volumes: ["bus-secret:/run/berth/bus:ro"]
    depends_on:
      gateway: { condition: service_healthy }

  jaeger:
    image: jaegertracing/jaeger:2.10.0
    restart: unless-stopped
    ports: ["127.0.0.1:${BERTH_JAEGER_PORT:-16686}:16686"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:16686/"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    restart: unless-stopped
    ports: ["127.0.0.1:${BERTH_PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./ops/prometheus:/etc/prometheus:ro
      - prometheus-secret:/run/berth/prometheus:ro
      - prometheus:/prometheus
    depends_on:
      # `up --wait` counts a container that exits as a failure, unless another waits for it to.
      example: { condition: service_completed_successfully }
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

volumes:
  nats:
  postgres:
  gateway:
  history:
  prometheus:
  nats-secret:
  bus-secret:
  database-secret:
  prometheus-secret:
