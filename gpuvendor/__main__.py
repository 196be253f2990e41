from gpuvendor.cli import main

main()
