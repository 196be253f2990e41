gv_add_sources(sort.cu scatter.cu unsorted.cu gather.cu binding.cpp problem.cpp)
gv_use_pinned_primitives(sort.cu)
