format: 1
targets:
  linear:
    uses: [cutlass]
    build: {cmake: ., options: {CMAKE_BUILD_TYPE: Release}}
    smoke: {ctest: true}
    perf: {run: 'build/linear bench 2048x2048x2048 4096x1024x1001 > "$GPUVENDOR_RESULT"'}
matrix:
  cuda: {backend: cuda}
