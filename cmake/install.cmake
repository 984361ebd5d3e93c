# cmake --install, and cpack for a .deb.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cobatch)
set(header_folder ${CMAKE_INSTALL_INCLUDEDIR}/cobatch)
set(libraries cobatch_engine_settings cobatch_engine cobatch_tracing cobatch_harness)

set_target_properties(cobatch_engine_settings PROPERTIES INTERFACE_COMPILE_FEATURES $<INSTALL_INTERFACE:cxx_std_20>
  INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>;$<INSTALL_INTERFACE:${header_folder}>")
foreach(library IN LISTS libraries)
  string(REPLACE "cobatch_" "" name ${library})
  # Libraries of headers alone leave nothing for a user of ours to link.
  get_target_property(links ${library} INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM links REPLACE "^(\\$<LINK_ONLY:)?(cli11|highway|json|toml|xxhash_headers)>?$" "$<BUILD_INTERFACE:\\0>")
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name} INTERFACE_LINK_LIBRARIES "${links}")
endforeach()

install(TARGETS cobatch)
install(TARGETS ${libraries} EXPORT cobatch-targets)
install(EXPORT cobatch-targets NAMESPACE cobatch:: DESTINATION ${package_folder})
install(DIRECTORY engine harness DESTINATION ${header_folder} FILES_MATCHING PATTERN "*.h")
install(DIRECTORY scenarios examples DESTINATION ${CMAKE_INSTALL_DATADIR}/cobatch)
install(DIRECTORY docs results DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN "*.py" EXCLUDE)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
write_basic_package_version_file(cobatch-config-version.cmake COMPATIBILITY SameMinorVersion)
string(COMPARE NOTEQUAL "${COBATCH_NVCC}" "" with_cuda)
configure_file(cmake/cobatch-config.cmake.in cobatch-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cobatch-config.cmake ${PROJECT_BINARY_DIR}/cobatch-config-version.cmake
        DESTINATION ${package_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The cobatch maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libfmt-dev, nlohmann-json3-dev")  # to link the libraries
include(CPack)
