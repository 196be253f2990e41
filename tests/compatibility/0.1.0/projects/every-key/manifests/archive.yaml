format: 1
source:
  url: https://example.invalid/v{version}/archive-{version}.tar.gz
vendor: cache
path: third_party/archive
pin:
  version: 2.0
  digest: sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc
also_pinned_in:
  - file: deps.txt
    match: 'v(?P<version>[0-9.]+)/archive-(?P<version2>[0-9.]+)\.tar\.gz;(?P<sha1>\w+);(?P<sha256>\w+)'
