format: 1
source:
  pypi: left
vendor: environment
pin:
  version: '1.1'
  digest: sha256:e502b5bb664d6f5b9933ddd61a0f1e0b370afd6f4447a1a48b9073422b49269d
policy:
  group: pair
