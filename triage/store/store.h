#pragma once

// Reads and writes a campaign folder. docs/campaigns.md describes the folder's layout.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "triage/store/case.h"
#include "triage/store/finding.h"
#include "triage/store/runs.h"

namespace gradiff {

// A divergence that a campaign has seen but not yet investigated.
struct Suspect {
  Program program;
  std::string backend;
  // False if the divergence has a known cause, or if the baseline PyTorch diverges too.
  bool is_new = true;
  // The name of the divergence's known cause. Empty if it has none, or if the baseline PyTorch
  // diverges too.
  std::string cause = {};
};

// A program of the corpus, with the lines of PyTorch's compiler that no earlier program had
// reached.
struct CorpusEntry {
  Program program;
  // `Store::load_entry` fills in only the ids of these lines.
  std::vector<SourceLine> lines = {};
};

struct FileReach {
  // A path such as "torch/_inductor/ir.py".
  std::string file;
  int lines = 0;
  int reached = 0;
};

// A store reads and writes one campaign folder. It caches nothing, so several processes may use the
// folder at once. Every file is written completely or not at all. A file in a later release's
// format is reported to `warn` and never replaced. Any write may throw StorageError.
class Store {
 public:
  using Warn = std::function<void(const std::string&)>;

  // `create` and `open` throw InputError for a folder that a newer gradiff wrote, and `open` also
  // throws for a folder that holds no campaign. Damaged files are reported to `warn` and left
  // alone.
  static Store create(Path folder, Warn warn);
  static Store open(Path folder, Warn warn);

  // Reserves the folder for one campaign or merge, until the descriptor is closed. Throws
  // InputError.
  Descriptor claim() const;

  const Path& folder() const { return folder_; }
  Path folder_of(const std::string& id) const { return folder_ / "findings" / id; }

  // Returns all findings, the most important first, as `rank` sorts them.
  std::vector<Finding> findings() const;
  std::optional<Finding> find(const std::string& id) const;
  // Returns the finding's smallest program, or nothing if that cannot be read.
  std::optional<Program> load_case(const std::string& id) const {
    return try_load(folder_of(id) / "case.prog");
  }
  // Stores a case, and records `hit`, the program that it was reduced from, as a hit of its
  // finding. If the finding exists, the smaller case is kept. Returns whether the finding is new.
  // Does nothing if a newer gradiff wrote the finding.
  bool add(Case found, const Program& hit) const;
  // Returns false if a newer gradiff wrote the finding with this id.
  bool can_write(const std::string& id) const;
  void add_hit(const std::string& id, const Program& hit) const;
  void add_mark(const std::string& id, const Mark& mark) const;
  void add_version(const std::string& id, const VersionVerdict& verdict) const;

  std::vector<std::string> corpus_names() const;
  // Loads a program of the corpus, with the compiler lines that it was the first to reach. The
  // lines are left out if they were recorded with another PyTorch version, whose line numbers
  // differ.
  std::optional<CorpusEntry> load_entry(const std::string& name,
                                        const std::string& torch_version) const;
  // Saves a program and its coverage in the corpus, and returns the name to pass to `load_entry`.
  std::string add_to_corpus(const CorpusEntry& entry, const std::string& torch_version) const;

  // These two store how many lines each file of the compiler has in a version of PyTorch.
  bool has_compiler_files(const std::string& torch_version) const;
  void add_compiler_files(const std::map<std::string, int>& lines,
                          const std::string& torch_version) const;
  // Lists those files with the number of lines that the campaign has reached in each.
  std::vector<FileReach> reach_by_file(const std::string& torch_version) const;

  std::vector<Suspect> pending() const;
  void add_pending(const Suspect& suspect) const;
  void remove_pending(const Suspect& suspect) const;

  // Stores a divergence that did not repeat in a fresh process, together with the programs that ran
  // before it.
  void add_flaky(const Suspect& suspect, const std::vector<Program>& before) const;
  std::vector<Path> flaky() const { return list_folder(folder_ / "flaky"); }

  std::vector<Run> runs() const;
  void save(const Run& run) const;

  // Adds the other campaign's contents to this one. Merging again, or in another order, gives the
  // same folder.
  void merge_from(const Store& other) const;
  // Whether `path` is inside one of this campaign's subfolders that `merge_from` copies, such as
  // corpus/ or findings/.
  bool merges_files_at(const Path& path) const;

 private:
  Store(Path folder, Warn warn) : folder_(std::move(folder)), warn_(std::move(warn)) {}

  // The lock must be held while a `finding.json` is read, changed and written back.
  Descriptor lock_findings() const;
  bool may_replace(const Path& file) const;
  void write_unless_newer(const Path& file, std::string_view content) const;
  bool record_hit(const Path& folder, const Finding& finding, const Program& hit) const;
  void merge_finding(const Store& other, const Finding& theirs) const;
  std::optional<Program> try_load(const Path& path) const;

  Path folder_;
  Warn warn_;
};

bool is_campaign_folder(const Path& folder);

// Reads a `finding.json`. Throws InputError if the file is damaged or in a later release's format.
Finding load_finding(const Path& file);

}  // namespace gradiff
