format: 1
source:
  pypi: nvidia-cuda-nvrtc
vendor: cache
pin:
  version: 13.0.88
  digest:
    linux-x86_64: sha256:6628cee397205a7846846c8580513caaab96398f8e27aede918ddfcffaf59416
    linux-aarch64: sha256:2811c875a0d69f3db7179d420e75923a9c476a93fb9bfd0e88fb44f73008050b
policy:
  allow: "<14"
# cuDNN frontend 1.19 and later include the header; cuDNN compiles some engines with the library.
include: ["**/include/**", "**/libnvrtc.so.*", "**/libnvrtc-builtins.so.*"]
