project(app NONE)
enable_testing()
FetchContent_Declare(lib GIT_REPOSITORY file:///tmp/gpuvendor-release-jxt8gdph/adopting/lib GIT_TAG v1.0)
FetchContent_Declare(tip GIT_REPOSITORY file:///tmp/gpuvendor-release-jxt8gdph/adopting/lib GIT_TAG main)
