format: 1
targets:
  softmax:
    uses: [cute-dsl]
    requires: [cupy-cuda13x, pytest]
    env: {CUTE_DSL_DISABLE_FILE_CACHING: "1"}   # 4.2 keeps compiled kernels in /tmp, for both pins
    smoke: {run: 'pytest --junitxml="$GPUVENDOR_RESULT"'}
matrix:
  cuda: {backend: cuda}
