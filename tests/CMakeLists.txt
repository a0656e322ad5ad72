find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB unit_sources CONFIGURE_DEPENDS support/*.cpp program/*.cpp generators/*.cpp oracles/*.cpp
     triage/*.cpp fuzz/*.cpp)
file(GLOB torch_sources CONFIGURE_DEPENDS runtime/*.cpp)

function(gradiff_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_compile_definitions(${name} PRIVATE GRADIFF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Tests wait on the libraries and on PyTorch, never on their own code.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE gradiff_fuzz GTest::gmock GTest::gtest_main rapidcheck)
endfunction()

# These share one PyTorch, so they run as one process.
gradiff_test(torch_tests ${torch_sources})
add_test(NAME torch_tests COMMAND torch_tests)
