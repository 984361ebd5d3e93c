# The wheel: the package, the command and the plugin header. pyproject.toml drives this.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS core.cpp)
target_link_libraries(_core PRIVATE cobatch_harness)

install(TARGETS _core DESTINATION cobatch)
install(TARGETS cobatch DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/plugin/include DESTINATION cobatch)
