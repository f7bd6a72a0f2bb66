# POSTGRES_PASSWORD=... docker compose -f serving/compose.yaml up --build
# Neither MLflow nor the tool asks who is calling, so their ports are published on loopback only.
name: roadrank

services:
  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 2s
      retries: 30
    restart: unless-stopped

  mlflow:
    build:
      dockerfile_inline: |
        FROM python:3.11-slim
        RUN pip install --no-cache-dir mlflow==3.19.0 'psycopg[binary]==3.*' && install -d -o 65534 /artifacts
        USER 65534:65534
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    command:
      - mlflow
      - server
      - --backend-store-uri=postgresql+psycopg://mlflow@postgres/mlflow
      - --artifacts-destination=/artifacts
      - --host=0.0.0.0
      - --port=5000
      - --workers=2
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
    volumes: ["artifacts:/artifacts"]
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]  # macOS listens on 5000 itself
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  tool:
    build: {context: .., dockerfile: serving/Dockerfile}
    environment:
      MLFLOW_TRACKING_URI: http://mlflow:5000
    command: [-p, "4545"]
    ports: ["127.0.0.1:4545:4545"]
    depends_on:
      mlflow: {condition: service_healthy}
    restart: unless-stopped

volumes:
  database:
  artifacts:
