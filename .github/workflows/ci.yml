name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: python:3.11-bookworm # .ci/ installs Debian's packages
      options: --init # the tests wait for the processes that they kill to be gone
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .github/install-micromamba
      - run: .ci/run

  pins:
    uses: ./.github/workflows/verify.yml
    with:
      tool: .
      warm: ${{ github.event_name == 'push' }}
      container: python:3.11-bookworm
      setup: .github/install-compilers
      cuda-runner: ${{ vars.CUDA_RUNNER }}
      rocm-runner: ${{ vars.ROCM_RUNNER }}
