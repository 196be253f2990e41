format: 1
source:
  pypi: nvidia-cudnn-frontend
vendor: cache
path: third_party/cudnn-frontend
pin:
  version: 1.15.0
  digest: sha256:cab51ce0e03cba255787cb788750e467a9901341bcf99042e18a23f3eba26886
include: ["include/**"]
