format: 1
source:
  git: file:///tmp/gpuvendor-release-t2uu_z2v/adopting/lib
vendor: copy
path: third_party/copied
pin:
  version: v1.0
  commit: bc7f1da56f6208cf664bad2d42679eca15dd676f
include:
  - '*.h'
patches: [patches/copied/0001-comment.patch]
