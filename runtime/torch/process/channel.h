#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>

#include "support/files.h"

namespace gradiff {

using Json = nlohmann::json;

// One end of a socket to a Python process. gradiff_worker/wire.py describes the messages' format.
class Channel {
 public:
  // A watchdog is called several times a second while no data arrives. It may throw to end the
  // wait.
  using Watchdog = std::function<void()>;

  explicit Channel(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}
  // Creates a connected pair of sockets. Returns a Channel for gradiff's end, and the descriptor of
  // the other end, which is for a child process.
  static std::pair<Channel, Descriptor> open();

  int descriptor() const { return socket_.get(); }

  // `send` and `receive` return false if the other end has closed. `passed` is a file descriptor to
  // send with the message, or -1.
  bool send(const Json& message, int passed = -1) const;
  bool receive(Json& message, std::string& payload, const Watchdog& watchdog) const;

 private:
  bool read(void* buffer, size_t count, const Watchdog& watchdog) const;

  Descriptor socket_;
};

}  // namespace gradiff
