format: 1
targets:
  softmax:
    uses: [cute-dsl]
    requires: [cupy-cuda13x, pytest]
    smoke: {run: 'pytest --junitxml="$GPUVENDOR_RESULT"'}
matrix:
  cuda: {backend: cuda}
