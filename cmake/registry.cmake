# gradiff_registry(<layer> <folder>...)
#
# Defines `declare_all`, which calls `declare_NAME(Table&)` for each file NAME.cpp under the folders.
# So a new op file or construct file needs no entry in any list. A file that lacks its function fails
# to link.
function(gradiff_registry layer)
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
    foreach(file IN LISTS files)
      cmake_path(GET file STEM name)
      string(APPEND declarations "void declare_${name}(Table& table);\n")
      string(APPEND calls "  table.declare_file(declare_${name});\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT registry.cpp @ONLY CONTENT [[
#include "program/language/table.h"

namespace gradiff {

@declarations@
void declare_all(Table& table) {
@calls@}

}  // namespace gradiff
]])
  target_sources(gradiff_${layer} PRIVATE "${PROJECT_BINARY_DIR}/registry.cpp")
endfunction()
