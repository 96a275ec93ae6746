# The service, with PostgreSQL, Redis, Prometheus and Grafana. docs/deployment.md has the steps.
services:
  idum:
    build: .
    command: ["serve", "--host", "0.0.0.0", "--workers", "${IDUM_WORKERS:-2}"]
    environment:
      IDUM_API_KEYS: ${IDUM_API_KEYS:?set it to a long random key}
      IDUM_METRICS_KEY: ${IDUM_METRICS_KEY:?set it to a long random key}
      IDUM_DATABASE_URL: postgresql://idum@postgres/idum
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random password}
      IDUM_REDIS_URL: redis://redis:6379/0
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - ./models:/models:ro
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_started
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: idum
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random password}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "idum"]
      interval: 3s
      retries: 20
    restart: unless-stopped

  # Only a cache, so it saves nothing and may drop any key.
  redis:
    image: redis:7
    command: ["redis-server", "--save", "", "--maxmemory", "512mb", "--maxmemory-policy", "allkeys-lru"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [metrics_key]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - metrics:/prometheus
    ports:
      - "127.0.0.1:9090:9090"
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a long random password}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/idum.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports:
      - "127.0.0.1:3000:3000"
    restart: unless-stopped

secrets:
  metrics_key:
    environment: IDUM_METRICS_KEY

volumes:
  database:
  metrics:
