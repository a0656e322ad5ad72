find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS support/*.cpp program/*.cpp generators/*.cpp oracles/*.cpp
     triage/*.cpp fuzz/*.cpp runtime/native/*.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/native/core/kernels_test\\.cpp$")
file(GLOB_RECURSE torch_sources CONFIGURE_DEPENDS runtime/torch/*.cpp)

function(gradiff_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_compile_definitions(${name} PRIVATE GRADIFF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # A test spends its time in gradiff's libraries and in PyTorch, so optimising the test itself
  # would only slow the build.
  target_compile_options(${name} PRIVATE -O0)
  # The linker keeps the first copy of each inline function. The libraries that generate programs
  # come first, so that they do not run with the test's unoptimised copies.
  target_link_options(${name} PRIVATE
    "LINKER:--whole-archive,$<TARGET_FILE:gradiff_program>,$<TARGET_FILE:gradiff_generators>,--no-whole-archive")
  target_link_libraries(${name} PRIVATE gradiff_fuzz GTest::gmock GTest::gtest_main rapidcheck)
endfunction()

# Importing PyTorch takes seconds, so all the C++ tests that need it run in one process.
gradiff_test(torch_tests ${torch_sources})
gradiff_unity_build(torch_tests)
add_test(NAME torch_tests COMMAND torch_tests)
set_tests_properties(torch_tests PROPERTIES LABELS torch)

gradiff_test(unit_tests ${unit_sources})
gradiff_unity_build(unit_tests)
gtest_discover_tests(unit_tests PROPERTIES LABELS unit TIMEOUT 300 DISCOVERY_MODE PRE_TEST)

# The tests of the native engines' kernels have their own binary, which scripts/gpu-check carries to
# a machine with a GPU. It is built in the same folder as gradiff's CUDA shared library, because it
# looks for that library beside itself.
gradiff_test(kernel_tests runtime/native/core/kernels_test.cpp)
set_target_properties(kernel_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
gtest_discover_tests(kernel_tests PROPERTIES LABELS unit DISCOVERY_MODE PRE_TEST)

add_subdirectory(parsers)

# The command line and the worker are tested from Python, with the PyTorch that scripts/setup chose.
# A test in any subfolder can import the API, the worker's packages and the helpers in tests/cli.
string(JOIN ":" python_path "${PROJECT_SOURCE_DIR}/python" "${PROJECT_SOURCE_DIR}/runtime/torch"
       "${CMAKE_CURRENT_SOURCE_DIR}/cli")
file(GLOB_RECURSE python_tests CONFIGURE_DEPENDS cli/test_*.py python/test_*.py runtime/test_*.py)
foreach(file IN LISTS python_tests)
  cmake_path(RELATIVE_PATH file OUTPUT_VARIABLE name)
  cmake_path(REMOVE_EXTENSION name)
  add_test(NAME ${name} COMMAND sh -c [[exec "$GRADIFF_PYTHON" "$0" "$1"]]
           "${CMAKE_CURRENT_SOURCE_DIR}/run_unittest.py" "${file}")
  set_tests_properties(${name} PROPERTIES LABELS torch SKIP_RETURN_CODE 77 ENVIRONMENT
    "GRADIFF_BINARY=$<TARGET_FILE:gradiff>;BUILT_BY=${CMAKE_CXX_COMPILER};PYTHONPATH=${python_path}")
endforeach()

add_test(NAME corpus COMMAND gradiff replay "${PROJECT_SOURCE_DIR}/corpus")
set_tests_properties(corpus PROPERTIES LABELS torch COST 1000)
