# A file for each group of algorithms, since they are slow to compile.
foreach(source sorts.cu sums.cu elementwise.cu)
  gv_add_sources(${source})
  gv_use_pinned_primitives(${source})
endforeach()
gv_add_sources(binding.cpp problem.cpp)
