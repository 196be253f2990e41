# Only the rocm cell uses it. `update = none` in .gitmodules leaves it to that cell's first build.
format: 1
source:
  git: https://github.com/ROCm/rocPRIM
vendor: submodule
path: third_party/rocprim
pin:
  version: rocm-6.4.3
  commit: 5a0c860f8a50be03704c7f900949511e89f6d718
