# Untested: this file has not been run. Three nodes, on ports 8751 to 8753 of this machine.
services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: vigil
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, vigil]
      interval: 2s

  vigil:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    deploy:
      replicas: 3
    depends_on:
      database:
        condition: service_healthy
    environment:
      VIGIL_DATABASE_URL: postgresql://vigil@database/vigil
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      VIGIL_MASTER_KEY: ${VIGIL_MASTER_KEY:?}
      VIGIL_ADMIN_KEY: ${VIGIL_ADMIN_KEY:?}
    ports:
      - 127.0.0.1:8751-8753:8750

volumes:
  database:
