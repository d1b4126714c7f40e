# Any Debian with Python on its PATH will do, and any image with Node in /usr/local.
ARG PYTHON_IMAGE=python:3.13-slim-bookworm
ARG NODE_IMAGE=node:22-bookworm-slim

FROM ${NODE_IMAGE} AS node

FROM ${PYTHON_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
RUN python -m venv /opt/threadkeep
# The dependencies get a layer of their own, which a change to the source leaves in place.
COPY pyproject.toml constraints.txt ./
# The two files of ranges stay, for images that add packages. A constraint can't name an extra.
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > /opt/threadkeep/requirements.txt \
    && sed 's/\[.*\]//' /opt/threadkeep/requirements.txt > /opt/threadkeep/ranges.txt \
    && /opt/threadkeep/bin/pip install --constraint constraints.txt --requirement /opt/threadkeep/requirements.txt uv
COPY README.md LICENSE ./
COPY migrations migrations
COPY app app
RUN /opt/threadkeep/bin/pip install --no-deps .

FROM ${PYTHON_IMAGE}
# Group 0 may write too, since a uid that the image doesn't know runs in that group.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git libstdc++6 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home threadkeep \
    && install --directory --owner threadkeep --group 0 --mode 775 /data /project
# Most MCP servers start with npx or uvx.
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
# The user's own, so that an image built from this one installs packages without becoming root.
COPY --from=build --chown=10001:0 /opt/threadkeep /opt/threadkeep
COPY deploy/image/entrypoint /usr/local/bin/threadkeep-entrypoint

# pip and uv install beside Threadkeep, refuse a version that it can't run on, and leave no cache in /data.
ENV PATH=/opt/threadkeep/bin:$PATH \
    VIRTUAL_ENV=/opt/threadkeep \
    PIP_CONSTRAINT=/opt/threadkeep/ranges.txt \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PIP_NO_CACHE_DIR=1 \
    UV_COMPILE_BYTECODE=1 \
    UV_CONSTRAINT=/opt/threadkeep/ranges.txt \
    UV_NO_CACHE=1 \
    UV_SYSTEM_CERTS=1
ENV PYTHONUNBUFFERED=1 \
    THREADKEEP_HOST=0.0.0.0 \
    THREADKEEP_PORT=2024 \
    THREADKEEP_DATA_DIR=/data \
    XDG_CACHE_HOME=/data/cache
USER 10001
WORKDIR /project
EXPOSE 2024
# Not urllib, which would send the request to any proxy that the environment names.
# -I keeps a project's own http.py or email.py from being imported.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-I", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['THREADKEEP_PORT'])); c.request('GET', '/ready'); sys.exit(c.getresponse().status != 200)"]
# tini reaps the orphans that MCP servers leave. With -s it does so where it isn't process 1.
ENTRYPOINT ["tini", "-s", "--", "threadkeep-entrypoint"]
CMD ["serve"]
