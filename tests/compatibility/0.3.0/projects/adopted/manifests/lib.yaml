format: 1
source:
  git: file:///tmp/gpuvendor-release-t2uu_z2v/adopting/lib
vendor: cache
pin:
  version: v1.0
  commit: bc7f1da56f6208cf664bad2d42679eca15dd676f
also_pinned_in:
  - file: CMakeLists.txt
    match: ^[ \t]*(?i:FetchContent_Declare)\s*\(\s*"?lib"?\s(?:[^)#"]|#.*\n|"[^"]*")*?\bGIT_TAG\s+"?(?P<version>[\w.+/-]+)
