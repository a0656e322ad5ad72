# libFuzzer targets for what gradiff reads. The code that does the reading is compiled again here,
# with sanitizers and coverage, and the linker takes the rest from the ordinary libraries.
file(GLOB_RECURSE readers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/program/*.cpp")
set(others support/text.cpp runtime/array.cpp runtime/torch/replies.cpp oracles/comparison.cpp
           oracles/envelope.cpp oracles/outcome.cpp oracles/structure.cpp triage/finding.cpp
           triage/known_causes.cpp triage/runs.cpp triage/store.cpp)
list(TRANSFORM others PREPEND "${PROJECT_SOURCE_DIR}/")
set_source_files_properties(${readers} ${others} PROPERTIES COMPILE_OPTIONS
                            -fsanitize-coverage=trace-pc)

add_executable(parser_fuzzer main.cpp targets.cpp ${readers} ${others})
target_compile_options(parser_fuzzer PRIVATE -O0 -g1 -D_GLIBCXX_ASSERTIONS
                       -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(parser_fuzzer PRIVATE -fsanitize=address,undefined
                    LINKER:--wrap=__sanitizer_cov_trace_pc)
target_link_libraries(parser_fuzzer PRIVATE gradiff_triage gradiff::libfuzzer gradiff::xxhash
                      Eigen3::Eigen)
set_target_properties(parser_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

foreach(target programs replies findings)
  add_test(NAME fuzz_${target} COMMAND "${PROJECT_SOURCE_DIR}/scripts/fuzz-parser" ${target}
                                       -runs=1000 -seed=1)
  set_tests_properties(fuzz_${target} PROPERTIES LABELS unit
                       ENVIRONMENT "PARSER_FUZZER=$<TARGET_FILE:parser_fuzzer>")
endforeach()
