format: 1
targets:
  kernels:
    uses: [wheel]
    suite: [conv, sdpa, indexing]
    cells: [gpu]
  script:
    uses: [tagged, branch]
    build: {run: make, incremental: true, timeout: 2h}
    smoke: {run: ./check, timeout: 90s}
    perf: {run: ./bench, timeout: 10m}
  cmake:
    uses: [archive]
    build: {cmake: src, preset: release, options: {WITH_TESTS: "ON"}}
    smoke: {ctest: [-L, quick]}
  all-tests:
    build: {cmake: .}
    smoke: {ctest: true}
  python:
    build: {wheel: python, requires: [pytest]}
matrix:
  gpu:
    backend: cuda
    arch: [sm_90]
    cxx: clang++
    cuda: "13.0"
    flags: [-Werror=return-type]
    options: {FAST: 1}
    pins: {wheel: 1.9}
    optional: true
    runner: gpu-runner
    slurm: {partition: gpu, gres: "gpu:1", account: team, cpus: 8, time: 1h}
  amd: {backend: rocm, arch: [gfx942], require: build}
  host: {backend: host}
gate:
  slowdown: 2.5%
  host_slowdown: 20%
  memory: 5%
  time_budget: 10m
  ignore: {"sdpa/*/s1": "we never decode with it"}
  block: [spill, licence]
