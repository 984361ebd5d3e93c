# Included by tests/CMakeLists.txt. The shim switches stacks in x86-64 assembly.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  file(GLOB sources CONFIGURE_DEPENDS cuda/shim/*.cpp)
  add_library(cuda_shim OBJECT ${sources})
  target_link_libraries(cuda_shim PUBLIC cobatch_engine)
  target_compile_options(cuda_shim PRIVATE -O1 -fno-strict-aliasing)  # here the time does go into running
  cobatch_group_by_folder(cuda_shim ${sources})
  cobatch_tests(cuda cuda_shim cobatch_tracing)

  # The real program with the shim for its GPU, for cli/test_cuda.py.
  add_executable(cobatch_on_shim)
  target_link_libraries(cobatch_on_shim PRIVATE cuda_shim cobatch_main)
endif()

if(COBATCH_NVCC)
  add_test(NAME cuda_ptx COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_LIST_DIR}/test_ptx.py)
  set_tests_properties(cuda_ptx PROPERTIES ENVIRONMENT "COBATCH=$<TARGET_FILE:cobatch>;NVCC=${COBATCH_NVCC}")
endif()
