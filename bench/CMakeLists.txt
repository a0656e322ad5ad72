function(gradiff_bench name)
  add_executable(${name} ${ARGN})
  target_compile_definitions(${name} PRIVATE GRADIFF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE gradiff_cli)
endfunction()

gradiff_bench(oracle_cases oracle_scoring/oracle_cases.cpp oracle_scoring/faults.cpp)
gradiff_bench(native_figures native_figures.cpp)
