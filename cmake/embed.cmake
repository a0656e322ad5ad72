# cmake -DFOLDER=... -DOUTPUT=... -P embed.cmake
#
# Writes the worker's files as C++ strings, so that the binary needs no checkout beside it.
file(GLOB files RELATIVE "${FOLDER}" "${FOLDER}/*.py" "${FOLDER}/*.json")
set(source "#include \"runtime/torch/worker_files.h\"\n\n")
string(APPEND source "std::vector<gradiff::WorkerFile> gradiff::worker_files() {\n  return {\n")
foreach(name IN LISTS files)
  file(READ "${FOLDER}/${name}" content)
  string(APPEND source "      {\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "${source}  };\n}\n")
