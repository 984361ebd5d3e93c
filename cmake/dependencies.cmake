find_package(OpenMP REQUIRED COMPONENTS CXX)
if(COBATCH_MPI AND NOT CMAKE_CROSSCOMPILING)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()

# A library that is used through its headers alone, so that a cross build needs no second set of packages.
function(cobatch_header_library name header package)
  string(MAKE_C_IDENTIFIER "${name}_INCLUDE_DIR" folder)
  find_path(${folder} ${header} HINTS /usr/include)
  if(NOT ${folder})
    message(FATAL_ERROR "${header} was not found. On Debian and Ubuntu, install ${package} or run ./dev build")
  endif()
  add_library(${name} INTERFACE IMPORTED GLOBAL)
  if(NOT ${folder} STREQUAL "/usr/include")  # naming it would hide a cross compiler's own headers
    target_include_directories(${name} INTERFACE ${${folder}})
  endif()
  target_compile_definitions(${name} INTERFACE ${ARGN})
endfunction()

cobatch_header_library(cli11 CLI/CLI.hpp libcli11-dev)
cobatch_header_library(highway hwy/highway.h libhwy-dev)
cobatch_header_library(json nlohmann/json.hpp nlohmann-json3-dev)
cobatch_header_library(toml toml++/toml.h libtomlplusplus-dev TOML_ENABLE_FORMATTERS=0)

# Where the library has them, its dispatchers hash with the widest vectors of the CPU.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES xxhash)
check_cxx_symbol_exists(XXH3_128bits_dispatch xxh_x86dispatch.h COBATCH_XXHASH_DISPATCH)
unset(CMAKE_REQUIRED_LIBRARIES)
if(COBATCH_XXHASH_DISPATCH)
  cobatch_header_library(xxhash_headers xxhash.h libxxhash-dev XXH_STATIC_LINKING_ONLY)
  set(COBATCH_XXHASH xxhash_headers xxhash)
else()
  cobatch_header_library(xxhash_headers xxhash.h libxxhash-dev XXH_INLINE_ALL)
  set(COBATCH_XXHASH xxhash_headers)
endif()

# A library that only the harness links. A cross build leaves the harness out.
function(cobatch_linked_library name package)
  find_library(${name}_LIBRARY ${name})
  if(NOT ${name}_LIBRARY AND NOT CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "lib${name} was not found. On Debian and Ubuntu, install ${package} or run ./dev build")
  endif()
endfunction()

cobatch_linked_library(curl libcurl4-openssl-dev)
cobatch_linked_library(pcre2-8 libpcre2-dev)
cobatch_linked_library(utf8proc libutf8proc-dev)

if(COBATCH_HEADER_ONLY_FMT)
  cobatch_header_library(fmt::fmt fmt/format.h libfmt-dev FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)  # compiles far sooner
endif()
