# Build from the repository's root: docker build -f operator/Dockerfile -t backstay-operator:dev .
# BASE is any image with Python 3.11 or later, glibc and libstdc++.
ARG BASE=python:3.13-slim

FROM ${BASE} AS dependencies
COPY pyproject.toml constraints.txt /src/
# The file system is read-only at run time, so all bytecode is compiled here.
RUN python3 -m venv /opt/backstay \
 && python3 -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
      < /src/pyproject.toml > /src/requirements.txt \
 && /opt/backstay/bin/pip install --no-cache-dir --no-compile -c /src/constraints.txt -r /src/requirements.txt \
 && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/backstay/lib \
 && echo 'backstay:x:65532:65532::/tmp:/usr/sbin/nologin' >> /etc/passwd

FROM dependencies AS package
# An empty README satisfies the build, and an edit to the real one rebuilds nothing.
RUN /opt/backstay/bin/pip install --no-cache-dir -c /src/constraints.txt hatchling && touch /src/README.md
COPY worker_image/backstay_worker /src/worker_image/backstay_worker
COPY operator/backstay /src/operator/backstay
RUN /opt/backstay/bin/pip install --no-cache-dir --no-compile --no-deps --no-build-isolation --root /package /src \
 && python3 -m compileall -q -s /package -p / --invalidation-mode unchecked-hash /package

FROM dependencies
# Left to itself, glibc raises these thresholds after a large value, and then keeps what is freed.
# The first is above the 256 KiB that each read from TLS allocates, which would otherwise map fresh pages.
ENV MALLOC_MMAP_THRESHOLD_=266240 MALLOC_TRIM_THRESHOLD_=1048576
ENV PATH=/opt/backstay/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["backstay"]
CMD ["operator"]
COPY --from=package /package/opt/backstay /opt/backstay
