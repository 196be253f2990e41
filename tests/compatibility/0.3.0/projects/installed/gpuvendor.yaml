format: 1
targets:
  app:
    uses:
    - left
    - right
    requires:
    - checker
    env:
      NAME: EXPECTED
    smoke:
      run: python -c "import checker, left, right; assert left.VALUE + right.VALUE
        == checker.$NAME"
gate:
  repeat_budget: 0s
