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
  target_include_directories(gradiff_${folder} PUBLIC "${include_dir}")
  target_link_libraries(gradiff_${folder} ${ARGN})
endfunction()
