# From a checkout:  docker build -f serving/Dockerfile -t roadrank .
# From the folder that `roadrank models export` writes:  docker build -t roadrank .
FROM python:3.11-slim
WORKDIR /app
COPY serving/requirements.txt .
# --no-compile saves the bytecode of all the modules that are never imported.
ARG BYTECODE="--compile"
RUN pip install --no-cache-dir "$BYTECODE" --requirement requirements.txt
COPY src src
COPY models models
ENV PYTHONPATH=/app/src
# The import writes the bytecode that the server starts with, which its user could not write.
RUN python -m compileall -q src && python -c "import roadrank.cli.app, roadrank.server.app" && chmod -R a+rX .

# An empty MODEL serves the champion at MLFLOW_TRACKING_URI if that is set, and else the shipped model.
ARG MODEL=""
ARG NAME="roadrank"
ENV ROADRANK_PLUGINS=/app/models ROADRANK_MODEL="$MODEL" ROADRANK_TOOL_NAME="$NAME"
USER 65534:65534
EXPOSE 4545
ENTRYPOINT ["python", "-m", "roadrank", "serve", "--host", "0.0.0.0"]
