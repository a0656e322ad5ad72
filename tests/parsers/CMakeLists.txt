# libFuzzer targets for gradiff's own parsers. The parsing code is compiled again here, with
# sanitizers and coverage, and the linker takes all other code from the ordinary libraries.
file(GLOB_RECURSE readers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/program/*.cpp")
file(GLOB others CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/oracles/*.cpp"
     "${PROJECT_SOURCE_DIR}/triage/identify/*.cpp" "${PROJECT_SOURCE_DIR}/triage/store/*.cpp")
foreach(file support/text.cpp runtime/array.cpp runtime/torch/replies.cpp)
  list(APPEND others "${PROJECT_SOURCE_DIR}/${file}")
endforeach()
set(sanitized -O0 -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined -fno-sanitize-recover=all)

add_library(instrumented_readers OBJECT ${readers} ${others})
target_compile_options(instrumented_readers PRIVATE ${sanitized} -fsanitize-coverage=trace-pc)
target_link_libraries(instrumented_readers PRIVATE gradiff_triage gradiff::xxhash Eigen3::Eigen)
gradiff_unity_build(instrumented_readers)
# The ordinary build already lists these files, and clang-tidy would check them twice.
set_target_properties(instrumented_readers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(parser_fuzzer main.cpp targets.cpp)
target_compile_options(parser_fuzzer PRIVATE ${sanitized})
target_link_options(parser_fuzzer PRIVATE -fsanitize=address,undefined
                    LINKER:--wrap=__sanitizer_cov_trace_pc)
target_link_libraries(parser_fuzzer PRIVATE instrumented_readers gradiff_triage gradiff::libfuzzer)
set_target_properties(parser_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

foreach(target programs replies findings catalogue)
  add_test(NAME fuzz_${target} COMMAND "${PROJECT_SOURCE_DIR}/scripts/fuzz-parser" ${target}
                                       -runs=1000 -seed=1)
  set_tests_properties(fuzz_${target} PROPERTIES LABELS unit
                       ENVIRONMENT "PARSER_FUZZER=$<TARGET_FILE:parser_fuzzer>")
endforeach()
