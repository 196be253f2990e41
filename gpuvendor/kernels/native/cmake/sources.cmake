# What a family's CMakeLists.txt calls. A source is named relative to the folder of its caller.

function(gv_append source property)
  set_property(SOURCE ${CMAKE_CURRENT_SOURCE_DIR}/${source} TARGET_DIRECTORY _native APPEND PROPERTY ${property}
               ${ARGN})
endfunction()

function(gv_add_sources)
  target_sources(_native PRIVATE ${ARGN})
  list(FILTER ARGN INCLUDE REGEX "\\.cu$")
  foreach(source IN LISTS ARGN)
    set_property(SOURCE ${CMAKE_CURRENT_SOURCE_DIR}/${source} TARGET_DIRECTORY _native PROPERTY LANGUAGE
                 ${gpu_language})
    gv_append(${source} COMPILE_DEFINITIONS GV_WAVE=${GV_WAVE} $<$<BOOL:${emulated}>:GV_EMULATE_${emulated}>)
  endforeach()
endfunction()

# Give `source` the folders in the variable named `variable`, which must hold every header that follows.
#
# A pin that lacks a header must stop the build: the compiler would take the toolkit's copy in silence, and
# the trial would judge the wrong code. The folders go in as -I, since -isystem hides their warnings.
function(gv_use_pinned_headers source variable)
  foreach(header IN LISTS ARGN)
    set(found FALSE)
    foreach(folder IN LISTS ${variable})
      if(EXISTS "${folder}/${header}")
        set(found TRUE)
      endif()
    endforeach()
    if(NOT found)
      message(FATAL_ERROR "${header} is not in ${variable} ('${${variable}}')")
    endif()
  endforeach()
  gv_append(${source} INCLUDE_DIRECTORIES ${${variable}})
endfunction()
