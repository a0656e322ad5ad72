#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>

#include "support/files.h"

namespace gradiff {

using Json = nlohmann::json;

// One end of a socket that carries what gradiff_worker/wire.py describes.
class Channel {
 public:
  // Called several times a second while nothing arrives. It may throw to end the wait.
  using Watchdog = std::function<void()>;

  explicit Channel(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}
  // This end, and the other for a child process.
  static std::pair<Channel, Descriptor> open();

  int descriptor() const { return socket_.get(); }

  // Both return false if the other end has gone. `passed` is a descriptor to send along, or -1.
  bool send(const Json& message, int passed = -1) const;
  bool receive(Json& message, std::string& payload, const Watchdog& watchdog) const;

 private:
  bool read(void* buffer, size_t count, const Watchdog& watchdog) const;

  Descriptor socket_;
};

}  // namespace gradiff
