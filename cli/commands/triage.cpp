// `gradiff triage` lists and shows the findings in a campaign folder, sets their states (`--mark`)
// and copies them into a regression corpus (`--promote`).
#include <fmt/core.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <chrono>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/shared_options.h"
#include "cli/stored_target.h"
#include "cli/summary.h"
#include "program/target/expectation.h"
#include "program/target/setting_trust.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/confirm/judge.h"
#include "triage/report/page.h"
#include "triage/store/formats.h"

namespace gradiff {
namespace {

constexpr size_t kMostBytes = 1U << 20U;

void declare_triage_options(Options& options) {
  options.add("show", "ID", "print one finding; the start of an id is enough")
      .add_repeatable("mark", "ID=STATE",
                      "set a finding's state to a word of your choice, such as filed or ignored; "
                      "only the state 'new' fails 'fuzz --fail-on new'")
      .add("note", "TEXT", "a note to store with --mark")
      .add("promote", "ID", "copy a finding's case into the regression corpus that --to names")
      .add("to", "DIR", "the folder that --promote copies into")
      .add("html", "FILE", "write a report of the findings as one self-contained HTML page")
      .add_repeatable("config", "KEY=VALUE",
                      "with --python or --promote, replace the finding's setting of that name; a "
                      "setting that names a program or a path is used only if it is given here");
  add_torch_options(options);
  options.parse("a campaign folder", 1);
  if (options.has("promote") != options.has("to"))
    throw InputError("--promote and --to go together");
  if (options.has("note") && !options.has("mark")) throw InputError("--note goes with --mark");
}

Finding find_by_prefix(const Store& store, const std::string& prefix) {
  std::vector<std::string> ids;
  for (const Path& folder : list_folder(store.folder() / "findings")) {
    const std::string id = folder.filename();
    if (id == prefix) {
      if (auto finding = store.find(id)) return *std::move(finding);
      throw InputError(fmt::format("the finding {} cannot be read", id));
    }
    if (!prefix.empty() && id.starts_with(prefix)) ids.push_back(id);
  }
  if (ids.size() == 1) return find_by_prefix(store, ids[0]);
  throw InputError(fmt::format("{} has {} whose id starts with '{}'", store.folder().string(),
                               ids.empty() ? "no finding" : counted(ids.size(), "finding"),
                               printable(prefix)));
}

void mark(Output& output, const Store& store, const Options& options) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  // Every `--mark ID=STATE` is validated before any is stored, so that a mistake in one of them
  // leaves all the findings unchanged.
  const auto marks = map_to_vector(options.texts("mark"), [&](const std::string& text) {
    constexpr size_t kLongestState = 20;
    const std::vector<std::string> parts = split(text, '=');
    if (parts.size() != 2 || parts[1].empty() || parts[1].size() > kLongestState ||
        !boost::all(parts[1], boost::is_from_range('a', 'z') || boost::is_any_of("-_"))) {
      throw InputError(fmt::format(
          "--mark: expected ID=STATE with a short lower-case word, as in 3fa2=filed, not '{}'",
          printable(text)));
    }
    return std::pair(find_by_prefix(store, parts[0]).id,
                     Mark{parts[1], options.text("note"), now / std::chrono::microseconds(1)});
  });
  for (const auto& [id, each] : marks) store.add_mark(id, each);
  for (const auto& [id, each] : marks) output.say(fmt::format("Marked {} as {}.", id, each.state));
}

std::vector<Setting> given_settings(const Options& options) {
  return map_to_vector(options.texts("config"), read_config_argument);
}

void promote(Output& output, const Store& store, const Finding& finding, const Options& options) {
  const Path source = store.folder_of(finding.id);
  const Path corpus = options.text("to");
  const Target target = target_of(finding, source, given_settings(options));
  // A `.prog` file cannot hold a finding's `--mode`, `--config` or `--reference`. A finding that
  // has any of them is copied as a folder, where `replay` reads them from `finding.json`.
  const bool needs_folder =
      !target.mode.empty() || !target.settings.empty() || !target.reference.empty();
  const Path promoted = corpus / (needs_folder ? finding.id : finding.id + ".prog");
  const Path file = needs_folder ? promoted / "case.prog" : promoted;
  needs_folder ? require_replaceable_finding(promoted) : require_replaceable(file);

  const Program stored = load_program(source / "case.prog");
  Program guarded = stored;
  // The copied case needs an `expect(agree)` line, which makes `replay` fail if the bug returns
  // after it has been fixed. Cases that earlier releases stored lack that line, so add it.
  guarded.expectations = with_regression_guard(stored.expectations);
  const std::string heading = needs_folder ? "" : "# " + printable(finding.title) + "\n";
  if (std::filesystem::exists(file) &&
      !contains(std::array{heading + print(guarded), heading + print(stored)},
                read_file(file, kMostBytes))) {
    throw InputError(
        fmt::format("{} exists and differs; remove it first to replace it", file.string()));
  }
  if (needs_folder) {
    Finding kept = finding;
    kept.settings = target.settings;
    write_file(promoted / "finding.json", json_text(kept));
  }
  write_file(file, heading + print(guarded));
  output.say(fmt::format("Promoted {} to {}", finding.id, promoted.string()));
}

// Runs the findings on each `--python`, and stores each PyTorch version's verdict with the finding.
void try_versions(Output& output, const Store& store, const std::vector<Finding>& all,
                  const Options& options) {
  const auto findings =
      filter(all, [](const Finding& each) { return !uses_native(each.target()); });
  if (findings.empty()) return;
  EngineOptions pythons = read_engine_options(options);
  pythons.other_pythons.insert(pythons.other_pythons.begin(), pythons.torch.python);
  for (const std::string& python : pythons.other_pythons) {
    EngineOptions one{pythons.torch};
    one.torch.python = python;
    std::vector<Target> targets = map_to_vector(findings, [&](const Finding& each) {
      return target_of(each, store.folder_of(each.id), given_settings(options));
    });
    Engines engines(one, targets);
    for (size_t i = 0; i < findings.size(); ++i) {
      output.progress.status(
          fmt::format("{}: {} of {}", engines.pool().describe(), i + 1, findings.size()));
      const Program program = load_program(store.folder_of(findings[i].id) / "case.prog");
      const Verdict verdict = judge(*engines.pool().make_engine(), program, targets[i]).verdict;
      store.add_version(findings[i].id, {engines.pool().torch_version(), verdict});
    }
  }
}

std::string versions_of(const Finding& finding) {
  std::vector<std::string> verdicts;
  for (const auto& [version, verdict] : finding.versions)
    verdicts.push_back(fmt::format("{} on {}", verdict, version));
  return printable(join(verdicts));
}

void show(Output& output, const Store& store, const Finding& finding, const Options& options) {
  const Path folder = store.folder_of(finding.id);
  output.say(printable(fmt::format("{} ({}): {}", finding.id, finding.state(), finding.title)));
  output.say_paragraphs(
      {fmt::format("Found on {}, {}{}; {}, {}.", finding.backend, finding.device,
                   finding.torch.empty() ? "" : ", PyTorch " + finding.torch,
                   counted(finding.op_count, "op"), counted(finding.hits, "hit"))});
  output.say_paragraphs(finding.explanation);
  if (!finding.versions.empty())
    output.say_paragraphs({"Other versions: " + versions_of(finding) + "."});
  for (const Mark& each : finding.marks)
    output.say_paragraphs({fmt::format("Marked {}. {}", each.state, each.note)});
  if (finding.error) {
    output.say("");
    for (const std::string& line : split(finding.error->traceback, '\n'))
      if (!line.empty()) output.say("  " + printable(line));
  }
  output.say("\n" + print(load_program(folder / "case.prog")));
  const auto names =
      map_to_vector(list_folder(folder), [](const Path& file) { return file.filename().string(); });
  const std::string python = options.has("python") ? options.texts("python")[0] : "";
  output.say(fmt::format("In {}: {}\nNext, see it for yourself:\n  {}", folder.string(),
                         join(names), command_to_see(folder, finding, python)));
  if (python.empty() && !finding.torch.empty() && !has_its_python(folder, finding)) {
    output.say(printable(fmt::format(
        "That Python is the default one. The finding needs PyTorch {}.", finding.torch)));
  }
}

}  // namespace

int triage_command(Options& options) {
  declare_triage_options(options);
  Output output(options);
  const Store store = Store::open(options.operands()[0], output.warner());
  const auto selected = [&] {
    return options.has("show") ? std::vector{find_by_prefix(store, options.text("show"))}
                               : store.findings();
  };
  mark(output, store, options);
  if (options.has("promote"))
    promote(output, store, find_by_prefix(store, options.text("promote")), options);
  if (options.has("python")) try_versions(output, store, selected(), options);

  const std::vector<Finding> findings = selected();
  const Run total = total_of(store);
  if (options.has("show")) {
    show(output, store, findings[0], options);
  } else if (!options.has("mark") && !options.has("promote")) {
    say_summary(output, store, total, findings, SIZE_MAX);
    for (const Finding& each : options.has("python") ? findings : std::vector<Finding>{})
      output.say(each.id + ": " + versions_of(each));
    if (!findings.empty() && !options.has("html")) {
      output.say(fmt::format("\nNext, read one:\n  {} triage {} --show {}", own_command(),
                             shell_quote(store.folder().string()), shell_quote(findings[0].id)));
    }
  }
  if (options.has("html")) {
    const auto command_for = [](const Path& folder, const Finding& finding) {
      return command_to_see(folder, finding);
    };
    write_file(options.text("html"), render_page(store, findings, command_for, output.warner()));
    output.say("Wrote " + options.text("html"));
  }
  if (output.json) print_json(summary_json(store, total, findings));
  return kNothingToActOn;
}

}  // namespace gradiff
