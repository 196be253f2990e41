- id: gpuvendor-status
  name: gpuvendor status
  description: Check that the vendored files, the gitlinks and the pins in other files match the manifests.
  entry: gpuvendor status
  language: python
  # Any file may state a pin, and pre-commit lists no gitlink among the changed files.
  always_run: true
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0
