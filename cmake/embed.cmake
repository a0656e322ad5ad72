# gradiff_embed(<layer> <folder> <header> <function>)
#
# Builds the files of a folder and its subfolders into a layer, so that the binary needs no checkout
# beside it. <function>, which <header> declares, returns each file with its path below the folder.
# The build runs this CMake file again, as a script, to write the function's source.

# Hidden files and Python's bytecode, which editors and tests leave behind, are not embedded.
function(gradiff_files_to_embed result folder)
  file(GLOB_RECURSE names ${ARGN} RELATIVE "${folder}" "${folder}/*")
  list(FILTER names EXCLUDE REGEX "(^|/)(\\.|__pycache__/)")
  set(${result} ${names} PARENT_SCOPE)
endfunction()

if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(gradiff_embed layer folder header function)
    gradiff_files_to_embed(files "${PROJECT_SOURCE_DIR}/${folder}" CONFIGURE_DEPENDS)
    list(TRANSFORM files PREPEND "${PROJECT_SOURCE_DIR}/${folder}/")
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

gradiff_files_to_embed(files "${FOLDER}")
set(source "#include \"${HEADER}\"\n\n")
string(APPEND source "std::vector<gradiff::EmbeddedFile> gradiff::${FUNCTION}() {\n  return {\n")
foreach(name IN LISTS files)
  file(READ "${FOLDER}/${name}" content)
  string(APPEND source "      {\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()
file(WRITE "${FUNCTION}.cpp" "${source}  };\n}\n")
