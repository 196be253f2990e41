# The frontend before its graph API, as a submodule. Only the optional cudnn-8 cell uses it, and
# `update = none` in .gitmodules leaves it to that cell's first build.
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
