# Runs Redis, workers, beat, Flower, and the HTTP API with the dashboard. See docs/guides/production.md.
name: executor

x-executor: &executor
  build: .
  init: true
  restart: unless-stopped
  environment:
    EXECUTOR_REDIS_URL: redis://redis:6379/0
    EXECUTOR_FLOWER_URL: http://127.0.0.1:${FLOWER_PORT:-5555}
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:7-alpine
    user: redis
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      # While it loads its data, Redis answers with an error.
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      retries: 24

  worker:
    <<: *executor
    command: [executor, worker, --loglevel=warning]
    # This must be longer than the setting shutdown_seconds.
    stop_grace_period: 30s
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      test: [CMD-SHELL, "celery -A workers inspect ping --timeout 5 -d celery@$$(hostname)"]
      interval: 30s
      timeout: 20s
      start_period: 20s

  beat:
    <<: *executor
    command: [executor, beat, --enable-remote-control]
    deploy:
      replicas: ${BEATS:-1}
    healthcheck:
      test: [CMD-SHELL, "celery -A beat inspect ping --timeout 5 -d celerybeat@$$(hostname)"]
      interval: 30s
      timeout: 20s
      start_period: 20s

  flower:
    <<: *executor
    # Flower's generated password is in `docker compose logs flower`.
    command: [executor, flower, --address=0.0.0.0, --port=5555]
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:5555/healthcheck')"]
      interval: 10s
      start_period: 20s

  serve:
    <<: *executor
    # To sign in: docker compose exec serve executor token create NAME --role admin
    command: [executor, serve, --host=0.0.0.0, --port=8000]
    ports: ["127.0.0.1:${HTTP_PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 20s

volumes:
  redis:
