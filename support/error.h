// The errors that end a command, each with its exit status.
#pragma once

#include <stdexcept>

namespace gradiff {

// The user's command line or file is wrong. The message names the cause, and gradiff exits with
// status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// This machine cannot do what was asked. The message names the remedy, and gradiff exits with
// status 3.
class EnvironmentError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A file cannot be written, for example because the disk is full. Code that retries after other
// EnvironmentErrors, such as a worker's death, must not retry after this one.
class StorageError : public EnvironmentError {
 public:
  using EnvironmentError::EnvironmentError;
};

}  // namespace gradiff
