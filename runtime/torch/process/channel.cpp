#include "runtime/torch/process/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "support/error.h"

namespace gradiff {
namespace {

using Lengths = std::array<uint64_t, 2>;

ssize_t send_with(int socket, std::string_view bytes, int passed) {
  iovec part{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof passed)> control{};
  if (passed >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof passed);
    std::memcpy(CMSG_DATA(header), &passed, sizeof passed);
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL);
}

}  // namespace

std::pair<Channel, Descriptor> Channel::open() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw EnvironmentError("cannot create a socket pair: " + last_error());
  }
  return {Channel(Descriptor(ends[0])), Descriptor(ends[1])};
}

bool Channel::send(const Json& message, int passed) const {
  const std::string header = message.dump(-1, ' ', false, Json::error_handler_t::replace);
  const Lengths lengths{header.size(), 0};
  const std::string bytes =
      std::string(reinterpret_cast<const char*>(&lengths), sizeof lengths) + header;
  for (std::string_view left = bytes; !left.empty();) {
    const ssize_t sent = send_with(socket_.get(), left, left.size() == bytes.size() ? passed : -1);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) left.remove_prefix(sent);
  }
  return true;
}

bool Channel::receive(Json& message, std::string& payload, const Watchdog& watchdog) const {
  // The largest header and payload that a message may have, in bytes. A greater length can only
  // mean that the code under test has corrupted the socket or the worker's memory.
  constexpr Lengths kLongest{uint64_t{1} << 28U, uint64_t{1} << 36U};
  Lengths lengths{};
  if (!read(&lengths, sizeof lengths, watchdog) || lengths[0] > kLongest[0] ||
      lengths[1] > kLongest[1]) {
    return false;
  }
  std::string header(lengths[0], '\0');
  payload.resize(lengths[1]);
  if (!read(header.data(), header.size(), watchdog) ||
      !read(payload.data(), payload.size(), watchdog)) {
    return false;
  }
  message = Json::parse(header, nullptr, false);
  return message.is_object();
}

bool Channel::read(void* buffer, size_t count, const Watchdog& watchdog) const {
  constexpr int kPollMilliseconds = 100;
  for (size_t done = 0; done < count;) {
    const ssize_t got =
        ::recv(socket_.get(), static_cast<char*>(buffer) + done, count - done, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) return false;
    if (got > 0) {
      done += got;
      continue;
    }
    pollfd waiting{socket_.get(), POLLIN, 0};
    if (::poll(&waiting, 1, kPollMilliseconds) <= 0) watchdog();
  }
  return true;
}

}  // namespace gradiff
