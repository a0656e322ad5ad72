#include "runtime/observations.h"

#include "support/text.h"

namespace gradiff {

std::string describe(const Failure& failure) {
  constexpr size_t kLongest = 300;
  std::string line;
  for (const std::string& each : split(failure.message, '\n')) {
    if (line.empty()) line = printable(each);
  }
  if (line.size() > kLongest)
    line = line.substr(0, line.rfind(' ', kLongest)).substr(0, kLongest) + " ...";
  return line.empty() || failure.type.empty() ? failure.type + line : failure.type + ": " + line;
}

}  // namespace gradiff
