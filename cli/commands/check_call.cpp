// `gradiff check-call` is the oracle's end of the Python API. The user's own process makes the
// replays, and talks to this command over the socket that it passes as standard input.
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "runtime/torch/replies.h"
#include "support/error.h"
#include "triage/calls/function_check.h"

namespace gradiff {

int check_call_command(Options& options) {
  add_known_option(options);
  options.parse();
  const KnownCauses known = read_known_causes(options);
  const Channel channel{Descriptor(::dup(STDIN_FILENO))};
  const auto wait = [] {};
  Json start;
  std::string payload;
  if (!channel.receive(start, payload, wait))
    throw InputError("only gradiff.check() in Python can start this command; use 'gradiff check'");

  Replayer replayer([&](const Json& request, const Replayer::Listener& listen, Json& done) {
    for (bool is_open = channel.send(request); is_open && channel.receive(done, payload, wait);) {
      if (is_last_reply(done)) return std::optional<Failure>();
      listen(done, payload);
    }
    throw EnvironmentError("the Python process closed the connection");
  });
  const Target target{start.at("backend"), start.at("uses_gpu") ? Device::kCuda : Device::kCpu};
  try {
    print_json(check_function(replayer, known,
                              {read_captured_call(start.at("call")), target, start.at("torch"),
                               start.at("identifiers")}));
  } catch (const ReplayError& error) {
    throw EnvironmentError(std::string("the call could not be replayed: ") + error.what());
  }
  return kNothingToActOn;
}

}  // namespace gradiff
