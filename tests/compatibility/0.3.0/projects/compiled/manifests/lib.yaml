format: 1
source:
  git: file:///tmp/gpuvendor-release-t2uu_z2v/compiling/lib
vendor: submodule
path: third_party/lib
pin:
  version: v1.1
  commit: 979179cf5ec3468b5fc61902f6dfc5c805fb6bd0
