#include "fuzz/job_link.h"

#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/interrupt.h"

namespace gradiff {
namespace job_news {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ready, pool, lacks_lines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, counts, new_lines, pending, activity)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Remark, text, finding)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(End, error, is_bad_input, is_fatal)

}  // namespace job_news
namespace {

template <size_t kIndex = 0>
JobNews read(size_t index, const Json& body) {
  if constexpr (kIndex + 1 < std::variant_size_v<JobNews>) {
    if (index != kIndex) return read<kIndex + 1>(index, body);
  }
  return body.get<std::variant_alternative_t<kIndex, JobNews>>();
}

}  // namespace

void tell(const Channel& channel, const JobNews& news) {
  std::visit(
      [&](const auto& body) {
        channel.send({{"index", news.index()}, {"body", body}});
      },
      news);
}

std::optional<JobNews> hear(const Channel& channel) {
  Json message;
  std::string payload;
  if (!channel.receive(message, payload, [] {})) return std::nullopt;
  return read(message.at("index"), message.at("body"));
}

job_news::End end_by(const std::exception_ptr& error) {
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
