format: 1
source:
  pypi: right
vendor: environment
pin:
  version: '1.0'
policy:
  group: pair
