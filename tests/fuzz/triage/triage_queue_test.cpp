#include "fuzz/triage/triage_queue.h"

#include <gmock/gmock.h>

#include "programs.h"

namespace gradiff {
namespace {

using Scope = TriageQueue::Scope;

TEST(TriageQueue, HoldsExceptionsBackOnRequestAndThenStartsWithTheMostFrequent) {
  TriageQueue queue;
  for (const char* error : {"KeyError", "IndexError", "IndexError"})
    queue.push({.similarity_key = error, .kind = DivergenceKind::kException, .is_silent = false});
  EXPECT_FALSE(queue.take(Scope::kSilent));
  EXPECT_EQ(queue.take(Scope::kAll)->similarity_key, "IndexError");
}

TEST(TriageQueue, DelaysASuspectThatResemblesAFinding) {
  const auto applying = [](const std::string& op) {
    return program_of("x = tensor(f32, [2], normal)\ny = " + op + "(x)");
  };
  TriageQueue queue;
  for (const char* op : {"erf", "tanh"}) queue.push({{applying(op)}, "wrong value"});
  queue.learn("wrong value", "id", applying("erf"));
  queue.learn("wrong gradient", "id", applying("tanh"));
  EXPECT_TRUE(uses(queue.take(Scope::kAll)->suspect.program, "tanh"));
  EXPECT_TRUE(uses(queue.take(Scope::kAll)->suspect.program, "erf"));
}

TEST(TriageQueue, PutsNewSilentErrorsFirstAndRepeatsLast) {
  TriageQueue queue;
  for (int i = 0; i < 2; ++i) {
    queue.push({{}, "None", DivergenceKind::kStructure});
    queue.push({{}, "wrong gradient", DivergenceKind::kGradient});
  }
  queue.push({{}, "KeyError", DivergenceKind::kException});
  EXPECT_EQ(queue.take(Scope::kUrgent)->similarity_key, "wrong gradient");
  EXPECT_FALSE(queue.take(Scope::kUrgent));
  std::vector<std::string> order;
  while (const auto entry = queue.take(Scope::kAll)) order.push_back(entry->similarity_key);
  EXPECT_THAT(order, testing::ElementsAre("wrong gradient", "None", "KeyError", "None"));
}

}  // namespace
}  // namespace gradiff
