format: 1
source:
  pypi: nvidia-cuda-cccl
vendor: cache
pin:
  version: 13.0.85
  digest: sha256:ee389599d651a066c6386ea3f3e47e2fd10c1ffecf40e3870a57864a0746135c
policy:
  allow: "<14"
