#include "fuzz/job_messages.h"

#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/interrupt.h"

namespace gradiff {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SourceLine, file, number, id)

namespace job_message {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ready, torch, engines, lacks_line_coverage, backends,
                                   focus_lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, counts, new_lines, pending, activity)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Remark, text, finding)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(End, error, is_bad_input, is_fatal)

}  // namespace job_message
namespace {

template <size_t kIndex = 0>
JobMessage parse_message(size_t index, const Json& body) {
  if constexpr (kIndex + 1 < std::variant_size_v<JobMessage>) {
    if (index != kIndex) return parse_message<kIndex + 1>(index, body);
  }
  return body.get<std::variant_alternative_t<kIndex, JobMessage>>();
}

}  // namespace

void send_message(const Channel& channel, const JobMessage& message) {
  std::visit(
      [&](const auto& body) {
        channel.send({{"index", message.index()}, {"body", body}});
      },
      message);
}

std::optional<JobMessage> receive_message(const Channel& channel) {
  Json message;
  std::string payload;
  if (!channel.receive(message, payload, [] {})) return std::nullopt;
  return parse_message(message.at("index"), message.at("body"));
}

job_message::End end_message_for(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
    return {};
  } catch (const Interrupted&) {
    return {};
  } catch (const InputError& bad_input) {
    return {bad_input.what(), true, true};
  } catch (const StorageError& refusal) {
    return {refusal.what(), false, true};
  } catch (const std::filesystem::filesystem_error& refusal) {
    return {refusal.what(), false, true};
  } catch (const std::exception& other) {
    return {other.what()};
  }
}

}  // namespace gradiff
