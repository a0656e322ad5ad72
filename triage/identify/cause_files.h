#pragma once

// Reads the two kinds of file that hold known causes. Both functions throw InputError, with a
// message that starts with `source`.

#include <string>
#include <string_view>
#include <vector>

#include "triage/identify/known_cause.h"

namespace gradiff {

std::vector<KnownCause> read_json_causes(std::string_view text, const std::string& source);

// A catalogue entry is a `.prog` file whose opening comment describes the cause that it shows.
struct CatalogueEntry {
  KnownCause known;
  // True if the file is only a further repro of the cause that `known` names.
  bool is_further_repro = false;
};

// Reads the comment, and leaves the program unparsed. The file's name gives the default name.
CatalogueEntry read_catalogue_entry(std::string_view text, const std::string& source);

// The values that `KnownCause::effect` may have, the most harmful first.
std::vector<std::string> effect_names();

}  // namespace gradiff
