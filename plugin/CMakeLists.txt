add_library(cobatch_plugin INTERFACE)
target_include_directories(cobatch_plugin INTERFACE include)

# Builds NAME.so, as a user's compiler would: optimised, and without our sanitizers.
function(cobatch_add_plugin name source)
  add_library(${name}_plugin MODULE ${source})
  target_link_libraries(${name}_plugin PRIVATE cobatch_plugin)
  target_compile_options(${name}_plugin PRIVATE -O3 -fno-sanitize=all)
  target_link_options(${name}_plugin PRIVATE -fno-sanitize=all)
  set_target_properties(${name}_plugin PROPERTIES PREFIX "" OUTPUT_NAME ${name} UNITY_BUILD OFF)
endfunction()

if(SKBUILD OR CMAKE_CROSSCOMPILING)
  return()
endif()
install(DIRECTORY include/ TYPE INCLUDE)

cobatch_add_plugin(sound examples/sound.cpp)
cobatch_add_plugin(faulty examples/faulty.cpp)

find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cublas)
  cobatch_add_plugin(cublas examples/cublas.cpp)
  target_link_libraries(cublas_plugin PRIVATE CUDA::cublas)
endif()

find_library(COBATCH_ONEDNN dnnl)
find_path(COBATCH_ONEDNN_INCLUDE_DIR dnnl.h)
if(COBATCH_ONEDNN AND COBATCH_ONEDNN_INCLUDE_DIR)
  cobatch_add_plugin(onednn examples/onednn.cpp)
  target_include_directories(onednn_plugin SYSTEM PRIVATE ${COBATCH_ONEDNN_INCLUDE_DIR})
  target_link_libraries(onednn_plugin PRIVATE ${COBATCH_ONEDNN} OpenMP::OpenMP_CXX)
endif()
