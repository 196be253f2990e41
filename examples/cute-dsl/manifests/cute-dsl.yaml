format: 1
source:
  pypi: nvidia-cutlass-dsl
vendor: environment
pin:
  version: 4.2.0
