# gradiff_unity_build(<target>)
#
# Compiles the target's files in each folder as one unit, since most of the time goes to headers.
function(gradiff_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GRADIFF_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(file IN LISTS sources)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${file}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# gradiff_layer(<folder> <arguments of target_link_libraries>)
#
# Builds a folder as the library gradiff_<folder>. Its include directory holds a link to that
# folder alone, so including a header of a layer that is not linked fails to compile.
function(gradiff_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$|/cuda/module/")
  set(include_dir "${PROJECT_BINARY_DIR}/layers/${folder}")
  file(MAKE_DIRECTORY "${include_dir}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${include_dir}/${folder}" SYMBOLIC)
  add_library(gradiff_${folder} STATIC ${sources})
  gradiff_unity_build(gradiff_${folder})
  target_include_directories(gradiff_${folder} PUBLIC "${include_dir}")
  target_link_libraries(gradiff_${folder} ${ARGN})
endfunction()
