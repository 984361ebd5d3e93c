add_compile_options(-O0)  # the time goes into compiling these, not into running them

find_package(Catch2 REQUIRED HINTS /usr/lib/cmake)
if(Catch2_VERSION VERSION_LESS 3)
  add_library(catch_main STATIC support/catch_main.cpp)
else()
  add_library(catch_main INTERFACE)
  target_link_libraries(catch_main INTERFACE Catch2::Catch2WithMain)
endif()

# One program for each folder.
function(cobatch_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE catch_main ${ARGN})
  target_compile_definitions(${folder}_tests PRIVATE COBATCH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  cobatch_group_by_folder(${folder}_tests ${sources})
  if(NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(${folder}_tests PRIVATE support/catch.h)
  endif()
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()

# Bits that must be the same for every compiler, build type and CPU. A cross build runs only these.
cobatch_tests(portable cobatch_tracing)
if(CMAKE_CROSSCOMPILING)
  return()
endif()
cobatch_tests(engine cobatch_engine)
cobatch_tests(harness cobatch_harness)
add_subdirectory(faults)

# The real binary, as users run it. Shipped scenarios take too long without optimisation.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(cuda/tests.cmake)
file(GLOB scripts CONFIGURE_DEPENDS cli/test_*.py)
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  if(name MATCHES "shipped" AND NOT CMAKE_BUILD_TYPE STREQUAL "Release")
    continue()
  endif()
  if(name STREQUAL "test_mpi" AND NOT MPI_CXX_FOUND)
    continue()
  endif()
  if(name MATCHES "^test_server_" AND NOT CMAKE_BUILD_TYPE STREQUAL "Release")
    continue()  # these mostly wait, and test_servers reads all kinds of reply
  endif()
  string(REPLACE "test_" "cli_" name ${name})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${script})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT COBATCH=$<TARGET_FILE:cobatch>)
endforeach()

add_subdirectory(kernel)
add_subdirectory(text)
