project(app NONE)
enable_testing()
FetchContent_Declare(lib GIT_REPOSITORY file:///tmp/gpuvendor-release-t2uu_z2v/adopting/lib GIT_TAG v1.0)
FetchContent_Declare(tip GIT_REPOSITORY file:///tmp/gpuvendor-release-t2uu_z2v/adopting/lib GIT_TAG main)
