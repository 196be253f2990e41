format: 1
source:
  git: file:///tmp/gpuvendor-release-t2uu_z2v/judging/lib
vendor: submodule
path: third_party/lib
pin:
  version: v1.2
  commit: 9c5f914dcd9694769a012fad0ab0ad3704024a2d
