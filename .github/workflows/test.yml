name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # scripts/test-release installs the released commits.
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - run: scripts/test
      - run: .venv/bin/pytest -n 2 -m long
      - run: scripts/test-release
      - run: scripts/test-faults
      - run: scripts/chaos --conversations 60

  installs:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # The lowest versions have wheels only for the oldest Python.
          python-version: "3.11"
      - run: scripts/test-installs
      - run: scripts/test-providers
      - run: scripts/test-doors
      - run: scripts/test-console

  deploy:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: scripts/test-manifests
      - run: scripts/test-image
