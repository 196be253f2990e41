format: 1
source:
  pypi: nvidia-cudnn-cu13
vendor: cache
pin:
  version: 9.19.0.56
  digest:
    linux-x86_64: sha256:54b979510939168ceee6e4749c3db776a77856dfd640fab4677e96370d5a050c
    linux-aarch64: sha256:4229acb5d4b53436c27aaab4dbb21b20b35996030e8f0cbbfec1b72cc0129345
policy:
  allow: "<10"
