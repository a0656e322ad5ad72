#include "oracles/failure_symptom.h"

#include <gtest/gtest.h>

#include <string>

namespace gradiff {
namespace {

Symptom of_runtime_error(const std::string& message) {
  return symptom_of({.type = "RuntimeError", .message = message});
}

TEST(FailureSymptom, IsEqualForEveryCaseOfOneBug) {
  EXPECT_EQ(of_runtime_error("shape [2, 3] is invalid for node add_7 of torch.float32\nmore"),
            of_runtime_error("shape [16] is invalid for node mul_12 of torch.bfloat16"));
  EXPECT_EQ(of_runtime_error("none of {a} is there"),
            of_runtime_error("none of {" + std::string(400, 'a') + "} is there"));
  EXPECT_NE(of_runtime_error("the shape is invalid here"),
            of_runtime_error("the stride is invalid here"));
}

TEST(FailureSymptom, TakesNoTraitFromTheWordsOfAMessage) {
  const Symptom symptom =
      symptom_of({.type = "NaNError", .message = "only eager has requires_grad None"});
  EXPECT_FALSE(symptom.is_non_finite());
  EXPECT_FALSE(symptom.is_bookkeeping());
  EXPECT_FALSE(symptom.eager_fails);
}

}  // namespace
}  // namespace gradiff
