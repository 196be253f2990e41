# The frontend before its graph API, as a submodule. No target uses it, and `update = none` in .gitmodules
# keeps it from being fetched until it is named: gpuvendor sync cudnn-frontend-v0
format: 1
source:
  git: https://github.com/NVIDIA/cudnn-frontend
vendor: submodule
path: third_party/cudnn-frontend-v0
pin:
  version: v0.6.1
  commit: fa611998a360cbabaa2dcc7c9859748144114fc0
policy:
  allow: "<1"
