format: 1
source:
  pypi: gpu-parts
vendor: cache
pin:
  version: '1.10'
  digest: sha256:da8245194e7b957fc3fffa0d918949c050c46f162f1bfd14149ea477242ff5c8
