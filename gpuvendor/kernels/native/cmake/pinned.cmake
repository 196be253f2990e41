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
  set_property(SOURCE ${source} APPEND PROPERTY INCLUDE_DIRECTORIES ${${variable}})
endfunction()
