#include "fuzz/start_up_test.h"

#include <fmt/core.h>

#include <optional>

#include "generators/generate.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {

void test_start_up(Engine& engine, const Selection& selection, const Target& target) {
  constexpr int kPrograms = 6;
  Selection plain = selection;
  for (const Feature* feature : all_features())
    plain.select_features("-" + std::string(feature->name));
  std::optional<Failure> first;
  for (int index = 0; index < kPrograms; ++index) {
    Rng rng = rng_for(0, index);
    engine.discard_compiled_code();
    const std::optional<Failure> failure =
        engine.prepare(generate(plain, rng).program, target)->run(Side::kCompiled).failure();
    if (!failure || failure->declined || (first && describe(*first) != describe(*failure))) return;
    first = failure;
  }
  throw EnvironmentError(printable(
      fmt::format("the backend {} cannot compile even a small function here: {} (raised in {})",
                  target.backend, describe(first.value()), first.value().function)));
}

}  // namespace gradiff
