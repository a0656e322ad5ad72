# gradiff_embed(<layer> <folder> <header> <function>)
#
# Defines the function that the header declares, to return the folder's files. So the binary needs no
# checkout beside it. The same file, run as a script, writes the source.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(gradiff_embed layer folder header function)
    file(GLOB files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.*")
    add_custom_command(
      OUTPUT ${function}.cpp
      COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${PROJECT_SOURCE_DIR}/${folder}" -DHEADER=${header}
              -DFUNCTION=${function} -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
      DEPENDS ${files} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
      VERBATIM)
    target_sources(gradiff_${layer} PRIVATE "${PROJECT_BINARY_DIR}/${function}.cpp")
  endfunction()
  return()
endif()

file(GLOB files RELATIVE "${FOLDER}" "${FOLDER}/*.*")
set(source "#include \"${HEADER}\"\n\n")
string(APPEND source "std::vector<gradiff::EmbeddedFile> gradiff::${FUNCTION}() {\n  return {\n")
foreach(name IN LISTS files)
  file(READ "${FOLDER}/${name}" content)
  string(APPEND source "      {\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()
file(WRITE "${FUNCTION}.cpp" "${source}  };\n}\n")
