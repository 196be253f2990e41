# What gpuvendor builds and checks, at the old and the new pin, before it calls a bump safe.
# The pins are in manifests/.
format: 1

targets:
  main:
    uses: [lib]
    build: {cmake: .}
    smoke: {ctest: true}
    # perf: {run: ./bench}    # writes Google Benchmark, nvbench or pytest-benchmark JSON there

# The toolchains that each target is tried with. A cell's `arch` would replace the build's own.
# matrix:
#   cuda: {backend: cuda, arch: [sm_90]}
#   host: {backend: host}

# How much worse a case may get.
# gate: {slowdown: 3%, memory: 10%}
