cmake_minimum_required(VERSION 3.22)
project(cobatch VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Shows when a language model's answer depends on the requests batched with it")

option(COBATCH_TESTS "Build the tests" ON)
option(COBATCH_WERROR "Treat warnings as errors" OFF)
option(COBATCH_STANDALONE "Link no shared library beyond the compiler's own" ${CMAKE_CROSSCOMPILING})
option(COBATCH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/flags.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(engine)
add_subdirectory(harness)
if(COBATCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
