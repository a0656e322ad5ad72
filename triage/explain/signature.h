#pragma once

// What makes two cases one finding.

#include "oracles/judgement.h"
#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// Changes when the same case would get another signature. Stored findings keep their ids.
inline constexpr int kSignatureVersion = 1;

struct Signature {
  std::string title;
  // The title, and whatever else tells findings apart.
  std::string text;

  std::string id(Device device) const;
};

// `cause` is a known cause's name, or empty. `program` should be reduced.
Signature signature_of(const Program& program, const Target& target, const Divergence& divergence,
                       const std::string& cause, const std::string& first_backend);

// Whether the signature depends neither on the program nor on the first backend, so that a case is
// recognised without being reduced.
bool is_recognised_early(const Divergence& divergence, const std::string& cause);

// The ops and contexts of a reduced case, sorted, less those that nearly every case has.
std::vector<std::string> signature_terms(const Program& program, bool with_ops = true);

// The names of a program's ops, constructs and settings, and of the options that it changes.
std::vector<std::string> contents(const Program& program);

// Ops that the reducer puts in others' places. Where one is left, many would have done.
bool is_plain(const Op& op);

}  // namespace gradiff
