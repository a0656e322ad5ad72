add_executable(oracle_cases oracle_cases.cpp faults.cpp)
target_link_libraries(oracle_cases PRIVATE gradiff_cli)
