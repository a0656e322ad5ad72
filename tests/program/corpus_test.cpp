#include <gtest/gtest.h>

#include "program/target/expectation.h"
#include "program/text/text.h"
#include "support/files.h"

namespace gradiff {
namespace {

// scripts/gpu-check can fail only on corpus cases that expect a verdict on CUDA, so each case must
// state one or say that it cannot.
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
