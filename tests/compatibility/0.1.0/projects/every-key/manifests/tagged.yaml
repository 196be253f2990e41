format: 1
source:
  git: https://example.invalid/tagged
vendor: submodule
path: third_party/tagged
pin:
  version: rocm-6.2.2
  commit: 0123456789012345678901234567890123456789
policy:
  allow: ">=6,<7"
  tags: 'rocm-(?P<version>[0-9.]+)'
  min_age: 3d
  skip: {rocm-6.3.0: "it hangs"}
patches: [patches/tagged/0001-fix.patch]
also_pinned_in:
  - file: cmake/deps.cmake
    match: 'GIT_TAG (?P<commit>\w+) # (?P<version>\S+)'
