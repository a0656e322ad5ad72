# `cmake --install` and the wheel use the same layout: the binary is bin/gradiff, and the shared
# libraries that it loads are in lib/gradiff.
set_target_properties(gradiff PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/gradiff")
install(TARGETS gradiff DESTINATION bin)
if(TARGET gradiff_cuda)
  install(TARGETS gradiff_cuda DESTINATION lib/gradiff)
endif()

# A wheel carries its own copy of the fmt shared library, so that it works on a system without fmt.
get_target_property(fmt_type fmt::fmt TYPE)
if(SKBUILD AND fmt_type STREQUAL SHARED_LIBRARY)
  install(FILES $<TARGET_FILE:fmt::fmt> DESTINATION lib/gradiff
          RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt>)
endif()
