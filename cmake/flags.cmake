add_compile_options(-Wall -Wextra -Wpedantic -Wshadow)
if(COBATCH_WERROR)
  add_compile_options(-Werror)
endif()
if(COBATCH_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

# The numerics contract forbids fusing a multiply and an add behind our back. The other two flags change no
# value: they only let loops with a square root or a select be vectorised.
set(COBATCH_FLOAT_FLAGS -ffp-contract=off -fno-math-errno -fno-trapping-math)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)  # false alarms inside std::string and std::optional
elseif(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  add_compile_options(-Wno-deprecated-declarations)  # false alarms inside std::stable_sort of libstdc++ 12
  add_compile_options(-Wno-pass-failed)  # a loop that stays scalar, as under a sanitizer, gives the same bits
endif()

# For code outside the hot loops, which compiles much sooner this way.
set(COBATCH_COLD_FLAGS $<$<CONFIG:Release>:-O2> CACHE STRING "Optimisation of the harness")
