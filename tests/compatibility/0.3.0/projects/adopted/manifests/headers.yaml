format: 1
source:
  url: file:///tmp/gpuvendor-release-t2uu_z2v/adopting/headers-{version}.zip
vendor: cache
path: third_party/headers
pin:
  version: '2.0'
  digest: sha256:04972cefcd82d72e3ae2b921ed151a64838a31996c23f3e82aad5c35f8cfacf5
