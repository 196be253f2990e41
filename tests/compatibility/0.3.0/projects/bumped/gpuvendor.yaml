format: 1
targets:
  app:
    uses:
    - lib
    build:
      run: cc -Ithird_party/lib main.c -o app
    smoke:
      run: ./app
    perf:
      run: "\nrow() { printf '{\"name\": \"%s\", \"iterations\": 1, \"real_time\"\
        : %s, \"cpu_time\": 1, \"time_unit\": \"us\"}' $1 $2; }\necho \"{\\\"context\\\
        \": {}, \\\"benchmarks\\\": [$(row lib $(cat third_party/lib/cost)), $(row\
        \ other 5)]}\" \\\n  > \"$GPUVENDOR_RESULT\"\n"
matrix:
  one:
    backend: host
  two:
    backend: host
    optional: true
gate:
  repeat_budget: 0s
