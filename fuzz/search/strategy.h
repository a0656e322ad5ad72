#pragma once

// The ways in which a job makes its next program.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "generators/generate.h"
#include "support/rng.h"

namespace gradiff {

class Proposer;

enum class Strategy : uint8_t {
  // Generates a program from nothing.
  kFresh,
  // Generates many independent subgraphs that share one compile.
  kBatched,
  // Mutates a program of the corpus, or splices two such programs.
  kMutation,
};

struct Proposal {
  Generated generated;
  Strategy strategy = Strategy::kFresh;
};

// Makes a program in the `wanted` way. `parent` and `donor` are the texts that libFuzzer has picked
// from its corpus to mutate or splice. If a mutation is wanted but `parent` is not a program, a
// fresh program is generated instead.
Proposal propose(const Proposer& proposer, Strategy wanted, std::string_view parent,
                 std::string_view donor, Rng& rng);

// Parses an input from libFuzzer as a program. Returns nothing for the dummy inputs that libFuzzer
// makes up when it starts, which are not programs.
std::optional<Program> parse_fuzzer_input(std::string_view text);

}  // namespace gradiff
