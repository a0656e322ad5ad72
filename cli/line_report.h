#pragma once

// Tells the user which lines of PyTorch's source a campaign has reached.

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <unordered_set>
#include <vector>

#include "runtime/observations.h"

namespace gradiff {

class LineReport {
 public:
  // `lines` are the lines of interest, in the order of each file, and `reached` holds lines' ids.
  LineReport(const std::vector<SourceLine>& lines, const std::unordered_set<uint32_t>& reached);

  // Says how many lines were reached in all, as in "12 of 40 lines (30%)".
  std::string total() const;
  // Gives each file's count. `with_ranges` adds which of its lines were reached and which were not.
  std::string text(bool with_ranges) const;
  // An object with the counts `lines` and `reached`, and with `files`, which gives each file's
  // `reached` and `missed` line numbers.
  nlohmann::json json() const;

 private:
  // For each file, whether each of its lines was reached.
  std::map<std::string, std::map<int, bool>> files_;
  size_t lines_ = 0;
  size_t reached_ = 0;
};

}  // namespace gradiff
