#pragma once

// Learns which settings, optional passes, patterns, ops and costly features still lead somewhere
// new in Inductor.

#include <string>
#include <unordered_map>
#include <vector>

namespace gradiff {

// Gives each choice a weight for the generator. A choice starts with a high weight, so that it is
// soon tried, and keeps that for as long as programs with it earn more than others do. A setting
// such as `cpp_wrapper` thus gets many programs while its code is unexplored, and few afterwards.
class ChoiceWeights {
 public:
  double weight(const std::string& choice) const;
  // Credits the choices of one program with the reward for what it reached.
  void record(const std::vector<std::string>& choices, double reward, double seconds);

 private:
  // For each choice that has been tried, how promising it is, from 0 to 1.
  std::unordered_map<std::string, double> promise_;
  // The reward per second of recent programs.
  double usual_rate_ = 0;
};

}  // namespace gradiff
