# docker compose up -d --scale worker=3
services:
  redis:
    image: redis:8
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    ports:
      - "127.0.0.1:6379:6379"
    volumes:
      - redis-data:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  worker:
    build:
      context: .
      dockerfile: workers/Dockerfile
    environment:
      STREAMNB_REDIS_URL: redis://redis:6379/0
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test: ["CMD", "streamnb", "health", "--here"]
      interval: 10s
      start_period: 2m # On another kind of processor than the build's, the kernels compile again.
    stop_grace_period: 30s
    restart: unless-stopped

  # It stores every learned row, so it runs only with `--profile archive`. To rebuild:
  # docker compose exec archive streamnb rebuild /home/streamnb/archive
  archive:
    profiles: [archive]
    build:
      context: .
      dockerfile: workers/Dockerfile
    command: streamnb archive /home/streamnb/archive
    environment:
      STREAMNB_REDIS_URL: redis://redis:6379/0
    volumes:
      - archive:/home/streamnb/archive
    depends_on:
      redis:
        condition: service_healthy
    restart: unless-stopped

volumes:
  redis-data:
  archive:
