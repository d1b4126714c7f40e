name: threadkeep

services:
  server:
    # For a project with packages of its own, name an image that has them in place of this.
    build: .
    restart: unless-stopped
    # The 20 s that the server gives its runs, then time to hand over what is left and to end MCP servers.
    stop_grace_period: 45s
    ports:
      - 127.0.0.1:2024:2024
    env_file:
      - path: .env
        required: false
    environment:
      DATABASE_URL: postgresql://threadkeep@/threadkeep?host=/run/postgresql
      THREADKEEP_DATA_DIR: /data
      THREADKEEP_HOST: 0.0.0.0
      THREADKEEP_PORT: "2024"
      # Safe only while the port is published on loopback. Before you widen it, set up auth and remove this.
      THREADKEEP_ALLOW_NO_AUTH: "true"
    volumes:
      - socket:/run/postgresql
      - data:/data
      # To host a project in place of the demo, mount the folder that holds its threadkeep.yaml:
      # - ./my-project:/project:ro
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      postgres:
        condition: service_healthy

  # It has no network, and so needs no password: the only way in is the socket that it shares with the server.
  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    network_mode: none
    shm_size: 256mb
    environment:
      POSTGRES_USER: threadkeep
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - socket:/var/run/postgresql
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over the container's own loopback, because a temporary server answers on the socket during set-up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=threadkeep]
      interval: 2s
      timeout: 5s
      retries: 30

volumes:
  data:
  postgres:
  socket:
