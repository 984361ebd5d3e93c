cobatch_add_plugin(planted planted.cpp)
target_compile_options(planted_plugin PRIVATE -fopenmp-simd -ffp-contract=off)
cobatch_add_plugin(fake_driver fake_driver.cpp)
set_target_properties(fake_driver_plugin PROPERTIES OUTPUT_NAME libcuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake_driver)

add_executable(kernel_tests sum_tree_test.cpp)
target_link_libraries(kernel_tests PRIVATE catch_main cobatch_harness)
add_test(NAME kernel COMMAND kernel_tests)
