#include "runtime/torch/shared_input.h"

#include <unistd.h>

#include <array>
#include <cerrno>

#include "support/error.h"
#include "support/interrupt.h"

namespace gradiff {

SharedInput::SharedInput() { write_file(file(), ""); }

void SharedInput::read_more() {
  constexpr size_t kMostInputBytes = size_t{1} << 30U;
  if (has_ended_) return;
  std::array<char, 1U << 16U> buffer{};
  ssize_t count = 0;
  while ((count = ::read(STDIN_FILENO, buffer.data(), buffer.size())) < 0 && errno == EINTR) {
    stop_if_interrupted();
  }
  if (count < 0) throw InputError("the script cannot read standard input: " + last_error());
  has_ended_ = count == 0;
  size_ += count;
  if (size_ > kMostInputBytes)
    throw InputError("the script reads more than 1 GiB of standard input; give it a file instead");
  append_to_file(file(), {buffer.data(), static_cast<size_t>(count)});
}

}  // namespace gradiff
