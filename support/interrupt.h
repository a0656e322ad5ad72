// Turns Ctrl-C into an exception, so that a command can clean up and report before it exits.
#pragma once

#include <exception>

namespace gradiff {

// Code that is waiting throws this exception when the user presses Ctrl-C or a deadline passes.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// Makes the first SIGINT or SIGTERM set the flag that `interrupted` returns. Repeating the signal
// ends the process.
void catch_interrupts();
bool interrupted();
// Throws Interrupted if SIGINT or SIGTERM has been caught.
void stop_if_interrupted();

}  // namespace gradiff
