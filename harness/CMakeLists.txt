add_compile_options(${COBATCH_COLD_FLAGS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "cli/main.cpp$")
add_library(cobatch_harness STATIC ${sources})
target_link_libraries(cobatch_harness PUBLIC cobatch_engine PRIVATE toml xxhash)
target_compile_definitions(cobatch_harness PUBLIC COBATCH_VERSION="${PROJECT_VERSION}")

add_executable(cobatch cli/main.cpp)
target_link_libraries(cobatch PRIVATE cobatch_harness cli11)
set_target_properties(cobatch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
