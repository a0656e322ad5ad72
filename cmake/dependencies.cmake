# Libraries are linked statically, so that the binary can be copied to another machine. The
# exception is fmt, which Debian ships only as a shared library.
find_package(fmt)
find_package(nlohmann_json 3.10)
find_package(Eigen3 3.4 NO_MODULE)
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 CONFIG COMPONENTS program_options)

find_library(XXHASH_LIBRARY NAMES libxxhash.a xxhash)
add_library(gradiff::xxhash UNKNOWN IMPORTED)
set_target_properties(gradiff::xxhash PROPERTIES IMPORTED_LOCATION "${XXHASH_LIBRARY}")

# libFuzzer is part of clang's runtime, but any compiler can link it.
file(GLOB clang_runtimes /usr/lib/llvm-*/lib/clang/*/lib/linux /usr/lib/clang/*/lib/linux
     /usr/lib*/clang/*/lib/${CMAKE_SYSTEM_PROCESSOR}-*)
find_library(LIBFUZZER_LIBRARY
             NAMES clang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR} clang_rt.fuzzer_no_main
             HINTS ${clang_runtimes})
find_package(Threads REQUIRED)
add_library(gradiff::libfuzzer STATIC IMPORTED)
set_target_properties(gradiff::libfuzzer PROPERTIES IMPORTED_LOCATION "${LIBFUZZER_LIBRARY}"
                      INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS}")

# `pip install` builds without scripts/setup, which would install the system packages. So gather all
# the missing packages, and name them in one error message.
set(results fmt_FOUND nlohmann_json_FOUND Eigen3_FOUND Boost_FOUND XXHASH_LIBRARY LIBFUZZER_LIBRARY)
set(packages libfmt-dev nlohmann-json3-dev libeigen3-dev libboost-program-options-dev libxxhash-dev
             libclang-rt-dev)
foreach(result package IN ZIP_LISTS results packages)
  if(NOT ${result})
    string(APPEND missing " ${package}")
  endif()
endforeach()
if(missing)
  message(FATAL_ERROR "Libraries are missing. On Debian or Ubuntu: apt-get install${missing}")
endif()
