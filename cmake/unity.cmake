# Under CMAKE_UNITY_BUILD, makes one unit of each folder. Otherwise, most of the compiler's and
# clang-tidy's time goes into the same standard headers.
function(cobatch_group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    get_filename_component(folder ${source}/.. ABSOLUTE)
    get_filename_component(name ${folder} NAME)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()
