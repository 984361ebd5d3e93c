# What it takes to hash a run. A library of its own, so that a cross build can check hashes without the rest.
file(GLOB tracing CONFIGURE_DEPENDS record/hash.cpp targets/*.cpp)
add_library(cobatch_tracing STATIC ${tracing})
target_link_libraries(cobatch_tracing PUBLIC cobatch_engine PRIVATE xxhash)
cobatch_group_by_folder(cobatch_tracing ${tracing})
target_compile_definitions(cobatch_tracing PUBLIC COBATCH_VERSION="${PROJECT_VERSION}")

add_compile_options(${COBATCH_COLD_FLAGS})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${tracing} ${CMAKE_CURRENT_SOURCE_DIR}/cli/main.cpp)
add_library(cobatch_harness STATIC ${sources})
target_link_libraries(cobatch_harness PUBLIC cobatch_tracing PRIVATE cli11 toml curl pcre2-8 utf8proc ${CMAKE_DL_LIBS})
cobatch_group_by_folder(cobatch_harness ${sources})

add_executable(cobatch cli/main.cpp)
target_link_libraries(cobatch PRIVATE cobatch_harness)
set_target_properties(cobatch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_source_files_properties(cli/command_line.cpp scenario/toml.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
