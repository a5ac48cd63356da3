# The handlers that the cluster tests run. Build from the repository's root.
ARG WORKER=backstay-worker:dev
FROM ${WORKER}
COPY tests/apps/*.py /app/
