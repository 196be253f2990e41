# A file for each group of algorithms, since they are slow to compile. The slowest start first.
foreach(source elementwise.cu sorts.cu scans.cu reductions.cu)
  gv_add_sources(${source})
  gv_use_pinned_primitives(${source})
endforeach()
gv_add_sources(binding.cpp problem.cpp)
