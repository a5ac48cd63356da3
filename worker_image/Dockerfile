# The base image for Python handlers. Build from the repository's root:
#   docker build -f worker_image/Dockerfile -t backstay-worker:dev .
#
# Extend it and put your modules in /app. Or add the library, which needs only Python 3.11 or later,
# to an image of your own:
#   COPY --from=backstay-worker:dev /opt/backstay-worker /opt/backstay-worker
#   ENV PYTHONPATH=/opt/backstay-worker
ARG BASE=python:3.13-slim
FROM ${BASE}

# For artifacts.git. A base without apt brings its own git, if it is to have one.
RUN if command -v apt-get; then \
      apt-get update \
      && apt-get install --yes --no-install-recommends git \
      && rm -rf /var/lib/apt/lists/*; \
    fi

# A .pth file keeps both folders importable whatever a task does to PYTHONPATH or its working directory.
# The official image ships no bytecode, and without it every pod would compile the standard library.
RUN site="$(python3 -c 'import site; print(site.getsitepackages()[0])')" \
 && mkdir -p "$site" /app \
 && printf '/opt/backstay-worker\n/app\n' > "$site/backstay-worker.pth" \
 && python3 -m compileall -q -x '/(tests?|site-packages)/' "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && echo 'backstay:x:65532:65532::/tmp:/usr/sbin/nologin' >> /etc/passwd
ENV PYTHONUNBUFFERED=1
WORKDIR /app

COPY worker_image/backstay_worker /opt/backstay-worker/backstay_worker
RUN python3 -m compileall -q --invalidation-mode checked-hash /opt/backstay-worker
USER 65532:65532
