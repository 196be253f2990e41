# A 16 MB cuDNN that compiles its kernels at run time. Use it as: --with cudnn=examples/cudnn-jit.yaml
format: 1
source:
  pypi: nvidia-cudnn-jit-cu13
vendor: cache
pin:
  version: 9.13.1.26
  digest:
    linux-x86_64: sha256:23d9e8db87f1eaf79f8ab779525b251bb047269c12b02686864232b3a1ca73ee
    linux-aarch64: sha256:fda4c63a90337eb37e8f96be32b6a0ffbd04130109d41822849de4b4d070c50d
