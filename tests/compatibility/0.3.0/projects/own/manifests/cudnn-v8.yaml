# The last cuDNN for which the old frontend takes its branches for releases before 8.4.
format: 1
source:
  conda: cudnn
vendor: cache
pin:
  version: 8.3.2.44
  digest:
    linux-x86_64: sha256:4f1cd662fce8ca5c85ef3c1d975b45f3856b38938b606a18f8f07a8a634a5da2
policy:
  allow: "<8.4"
include: ["include/**", "lib/libcudnn.so*"]
