#include <gtest/gtest.h>

#include "program/target/expectation.h"
#include "program/text/text.h"
#include "support/files.h"

namespace gradiff {
namespace {

// scripts/gpu-check compares each corpus program's verdict on CUDA with the expected one, so a
// program that expects nothing is not tested. Each must state a verdict for CUDA, or opt out
// explicitly with `expect(any, device=...)`.
TEST(Corpus, ExpectsAVerdictOnCudaOrSaysThatItCannot) {
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(GRADIFF_SOURCE_DIR "/corpus")) {
    if (file.path().extension() != ".prog") continue;
    const Program program = load_program(file.path());
    const bool says_so = print(program).find("expect(any, device=") != std::string::npos;
    for (const std::string& backend : expected_backends(program)) {
      const Expectation expected = expectation_for(program, {backend, Device::kCuda}, "2.11.0");
      EXPECT_TRUE(expected.verdict != "any" || says_so) << file.path();
    }
  }
}

}  // namespace
}  // namespace gradiff
