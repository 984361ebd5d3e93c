set(sources kernel_faults.cpp lifecycle_faults.cpp routing_faults.cpp scoring.cpp)
add_library(planted_faults STATIC ${sources})
target_link_libraries(planted_faults PUBLIC cobatch_harness)
target_compile_options(planted_faults PRIVATE $<$<CONFIG:Release>:-O1>)
cobatch_group_by_folder(planted_faults ${sources})

add_executable(score EXCLUDE_FROM_ALL score.cpp)
target_link_libraries(score PRIVATE planted_faults)

add_executable(hunt_tests hunt_test.cpp)
target_link_libraries(hunt_tests PRIVATE planted_faults catch_main)
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  add_test(NAME hunt COMMAND hunt_tests)
endif()
