# All but fmt, which Debian ships only as a shared library, are linked statically, so that the
# binary can be carried to another machine.
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS program_options)

find_library(XXHASH_LIBRARY NAMES libxxhash.a xxhash REQUIRED)
add_library(gradiff::xxhash UNKNOWN IMPORTED)
set_target_properties(gradiff::xxhash PROPERTIES IMPORTED_LOCATION "${XXHASH_LIBRARY}")

# libFuzzer is part of clang's runtime, but any compiler can link it.
file(GLOB clang_runtimes /usr/lib/llvm-*/lib/clang/*/lib/linux /usr/lib/clang/*/lib/linux
     /usr/lib*/clang/*/lib/${CMAKE_SYSTEM_PROCESSOR}-*)
find_library(LIBFUZZER_LIBRARY
             NAMES clang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR} clang_rt.fuzzer_no_main
             HINTS ${clang_runtimes} REQUIRED)
find_package(Threads REQUIRED)
add_library(gradiff::libfuzzer STATIC IMPORTED)
set_target_properties(gradiff::libfuzzer PROPERTIES IMPORTED_LOCATION "${LIBFUZZER_LIBRARY}"
                      INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS}")
