# The whole pipeline on one machine, for development: no TLS, and ports on loopback only.
name: indexrelay

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 36

x-relay: &relay
  build: .
  # Not unless-stopped, which would restart them after a reboot without their servers.
  restart: on-failure
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 40s
  healthcheck:
    <<: *probe
    test: [CMD, indexrelay, healthcheck]

x-database: &database
  DATABASE_URL: postgres://indexrelay:indexrelay@postgres:5432/indexrelay?sslmode=disable

services:
  postgres:
    image: postgres:18.6
    environment:
      POSTGRES_USER: indexrelay
      POSTGRES_PASSWORD: indexrelay
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *probe
      # Over TCP: the temporary server of the first start listens only on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=indexrelay]

  pubsub:
    # Google deletes each numbered tag after a year; GCLOUD_VERSION then names a later one.
    image: gcr.io/google.com/cloudsdktool/google-cloud-cli:${GCLOUD_VERSION:-588.0.0}-emulators
    command: [gcloud, beta, emulators, pubsub, start, --project=local, "--host-port=0.0.0.0:8085"]
    ports: ["127.0.0.1:8085:8085"]
    healthcheck:
      <<: *probe
      # The emulator loses its state when it restarts, so the check also
      # creates the topic and the subscription whenever they are missing.
      test:
        - CMD-SHELL
        - |
          api=http://127.0.0.1:8085/v1/projects/local
          curl -sf $$api/subscriptions/product-events && exit
          curl -s -X PUT $$api/topics/product-events
          curl -sf -X PUT $$api/subscriptions/product-events -H 'Content-Type: application/json' \
            -d '{"topic": "projects/local/topics/product-events"}'

  opensearch:
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      cluster.routing.allocation.disk.threshold_enabled: "false"
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    ports: ["127.0.0.1:9200:9200"]
    volumes: ["opensearch:/usr/share/opensearch/data"]
    healthcheck:
      <<: *probe
      test: [CMD, curl, -sf, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=2s"]

  qdrant:
    image: qdrant/qdrant:v1.19.0
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
    ports: ["127.0.0.1:6333:6333", "127.0.0.1:6334:6334"]
    volumes: ["qdrant:/qdrant/storage"]
    healthcheck:
      <<: *probe
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/6334"] # the image has no curl

  ingester:
    <<: *relay
    command: [ingest]
    environment:
      <<: *database
      GCP_PROJECT_ID: local
      PUBSUB_SUBSCRIPTION_ID: product-events
      PUBSUB_EMULATOR_HOST: pubsub:8085
    depends_on:
      postgres: {condition: service_healthy}
      pubsub: {condition: service_healthy}

  # `docker compose --profile rabbitmq up` adds the broker and an ingester for it.
  rabbitmq:
    profiles: [rabbitmq]
    image: rabbitmq:4.2.5-management
    hostname: rabbitmq # the data directory is named after the hostname
    environment:
      RABBITMQ_DEFAULT_USER: indexrelay
      RABBITMQ_DEFAULT_PASS: indexrelay
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      <<: *probe
      # Not rabbitmq-diagnostics: run early as root, it creates a cookie file that the broker cannot read.
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/5672"]

  ingester-rabbitmq:
    <<: *relay
    profiles: [rabbitmq]
    command: [ingest]
    environment:
      <<: *database
      RABBITMQ_URL: amqp://indexrelay:indexrelay@rabbitmq:5672/
    depends_on:
      postgres: {condition: service_healthy}
      rabbitmq: {condition: service_healthy}

  # A worker does not wait for its sink to be healthy: it registers, and its rows accumulate until then.
  worker-opensearch:
    <<: *relay
    command: [worker, opensearch]
    environment:
      <<: *database
      OPENSEARCH_URL: http://opensearch:9200
    depends_on:
      postgres: {condition: service_healthy}
      opensearch: {condition: service_started}

  worker-qdrant:
    <<: *relay
    command: [worker, qdrant]
    environment:
      <<: *database
      QDRANT_URL: http://qdrant:6334
    depends_on:
      postgres: {condition: service_healthy}
      qdrant: {condition: service_started}

volumes:
  postgres:
  opensearch:
  qdrant:
  rabbitmq:
