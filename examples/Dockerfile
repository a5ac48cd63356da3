# The examples' handlers on the worker image, as your own would be. Build from the repository's root:
#   docker build -f examples/Dockerfile -t backstay-examples:dev .
ARG WORKER=backstay-worker:dev
FROM ${WORKER}
COPY examples/*/*.py /app/
