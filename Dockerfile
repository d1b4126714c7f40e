FROM node:22-bookworm-slim AS node

FROM python:3.13-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
RUN python -m venv /opt/threadkeep
# The dependencies get a layer of their own, which a change to the source leaves in place.
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
    && /opt/threadkeep/bin/pip install --constraint constraints.txt --requirement requirements.txt "uv>=0.9,<1"
COPY README.md LICENSE ./
COPY migrations migrations
COPY app app
RUN /opt/threadkeep/bin/pip install --no-deps .

FROM python:3.13-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git libstdc++6 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home threadkeep \
    && install --directory --owner threadkeep --group threadkeep /data /project
# Most MCP servers start with npx or uvx.
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
COPY --from=build /opt/threadkeep /opt/threadkeep

ENV PATH=/opt/threadkeep/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    THREADKEEP_HOST=0.0.0.0 \
    THREADKEEP_PORT=2024 \
    THREADKEEP_DATA_DIR=/data \
    XDG_CACHE_HOME=/data/cache
USER 10001
WORKDIR /project
EXPOSE 2024
# Not urllib, which would send the request to any proxy that the environment names.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['THREADKEEP_PORT'])); c.request('GET', '/ready'); sys.exit(c.getresponse().status != 200)"]
# tini reaps the orphans that MCP servers leave.
ENTRYPOINT ["tini", "--", "threadkeep"]
CMD ["serve"]
