option(COBATCH_CUDA "Build the CUDA backend if the CUDA Toolkit is found" ON)

set(COBATCH_NVCC "" CACHE INTERNAL "")  # empty in a build without the backend
if(COBATCH_CUDA AND NOT CMAKE_CROSSCOMPILING)
  find_package(CUDAToolkit 12 QUIET)
  if(TARGET CUDA::cudart_static AND CUDAToolkit_NVCC_EXECUTABLE)
    set(COBATCH_NVCC ${CUDAToolkit_NVCC_EXECUTABLE} CACHE INTERNAL "")
  endif()
endif()

# nvcc compiles one file, by a command of our own, so that no flag from outside can touch its arithmetic. Both
# GPUs' code comes from one PTX. That stays in the binary as plain text, for newer GPUs and for the test that
# reads it.
function(cobatch_add_cuda target folder)
  if(NOT COBATCH_NVCC)
    message(STATUS "Building without the CUDA backend")
    target_sources(${target} PRIVATE ${folder}/absent.cpp)
    return()
  endif()
  set(object ${CMAKE_CURRENT_BINARY_DIR}/entries.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${COBATCH_NVCC} -std=c++20 -O2 --expt-relaxed-constexpr -I${PROJECT_SOURCE_DIR}
            --fmad=false --ftz=false --prec-div=true --prec-sqrt=true
            -arch=compute_80 -code=sm_80,sm_90,compute_80 -Xfatbin=-compress=false -Xcompiler=-fPIC
            -diag-suppress=554,1675  # RowsOf<const T> converts to itself; a pragma for GCC
            $<$<BOOL:${COBATCH_WERROR}>:-Werror=all-warnings>
            -MD -MF ${object}.d -c ${folder}/driver/entries.cu -o ${object}
    DEPENDS ${folder}/driver/entries.cu
    DEPFILE ${object}.d
    COMMENT "Building the CUDA kernels"
    COMMAND_EXPAND_LISTS VERBATIM)
  set(driver ${folder}/driver/cublas.cpp ${folder}/driver/gpu.cpp)
  target_sources(${target} PRIVATE ${object} ${driver})
  cobatch_group_by_folder(${target} ${driver})
  target_link_libraries(${target} PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
endfunction()
