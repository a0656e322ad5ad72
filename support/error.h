#pragma once

#include <stdexcept>

namespace gradiff {

// The user's command line or file is wrong. The message names the cause. Exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// This machine cannot do what was asked. The message names the remedy. Exit status 3.
class EnvironmentError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A file cannot be written. Unlike a process that died, trying again will not help.
class StorageError : public EnvironmentError {
 public:
  using EnvironmentError::EnvironmentError;
};

}  // namespace gradiff
