format: 1
source:
  pypi: nvidia-cutlass
vendor: cache
path: third_party/cutlass
pin:
  version: 3.7.0.0
  digest: sha256:57d8b274f91759089fd7bba257a644ac7c1b7822404450523198799acb3bfff9
include: ['cutlass_library/source/include/**']
