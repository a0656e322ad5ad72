#pragma once

#include <exception>

namespace gradiff {

// Thrown by whatever is waiting when the user presses Ctrl-C, or a deadline passes.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// From now on SIGINT and SIGTERM set a flag instead of ending the process. A second one ends it.
void catch_interrupts();
bool interrupted();
// Throws Interrupted once a signal has come.
void stop_if_interrupted();

}  // namespace gradiff
