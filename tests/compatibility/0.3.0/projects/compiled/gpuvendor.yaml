format: 1
targets:
  app:
    uses:
    - lib
    build:
      compile:
      - '*.c'
      flags:
      - -Wall
gate:
  repeat_budget: 0s
