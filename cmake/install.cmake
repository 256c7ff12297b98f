include(CMakePackageConfigHelpers)

set(destination ${CMAKE_INSTALL_DATADIR}/cmake/chardiff)
install(TARGETS chardiff EXPORT chardiff-targets FILE_SET HEADERS)
install(EXPORT chardiff-targets NAMESPACE chardiff:: DESTINATION ${destination})
write_basic_package_version_file(chardiff-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
configure_package_config_file(cmake/chardiff-config.cmake.in chardiff-config.cmake INSTALL_DESTINATION ${destination}
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
install(FILES cmake/compiler.cmake cmake/components.cmake ${PROJECT_BINARY_DIR}/chardiff-config.cmake
              ${PROJECT_BINARY_DIR}/chardiff-config-version.cmake
        DESTINATION ${destination})
