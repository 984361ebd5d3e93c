add_library(cobatch_engine_settings INTERFACE)
target_include_directories(cobatch_engine_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(cobatch_engine_settings INTERFACE ${COBATCH_FLOAT_FLAGS})
target_link_libraries(cobatch_engine_settings INTERFACE fmt::fmt OpenMP::OpenMP_CXX json)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/kernels/(cpu/tuned_ops.cpp$|cuda/absent.cpp$|cuda/driver/)")
add_library(cobatch_engine STATIC ${sources})
target_link_libraries(cobatch_engine PUBLIC cobatch_engine_settings)
cobatch_group_by_folder(cobatch_engine ${sources})
cobatch_add_per_isa(cobatch_engine kernels/cpu/tuned_ops.cpp)

include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
cobatch_add_cuda(cobatch_engine ${CMAKE_CURRENT_SOURCE_DIR}/kernels/cuda)
