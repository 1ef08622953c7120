name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
        resolution: [highest]
        include:
          - { python: "3.11", resolution: lowest-direct }
    # As root on Debian, the script installs the programs that the tests need.
    container: python:${{ matrix.python }}-bookworm
    env:
      UV_RESOLUTION: ${{ matrix.resolution }}
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
