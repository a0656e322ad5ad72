#pragma once

#include "triage/store/finding.h"
#include "triage/store/runs.h"

namespace gradiff {

// A divergence that a campaign has seen but not yet investigated.
struct Suspect {
  Program program;
  std::string backend;
  // False if it has a known cause, or the baseline has it too.
  bool is_new = true;
  // Its known cause, if that is the only reason why it is not new.
  std::string cause = {};
};

// A program of the corpus, with the compiler's lines that it was the first to reach.
struct CorpusEntry {
  Program program;
  std::vector<uint32_t> lines = {};
};

// A campaign folder; docs/campaigns.md describes what is in it. It holds nothing in memory, and
// several processes may use one folder at once. Every file is written whole or not at all, and
// programs are named by their content. A file of a newer format is named to `warn` and never
// replaced. Writing throws StorageError.
class Store {
 public:
  using Warn = std::function<void(const std::string&)>;

  // Both throw InputError for a folder that a newer gradiff wrote, and `open` for one that is no
  // campaign's. Damaged files are named to `warn` and left alone.
  static Store create(Path folder, Warn warn);
  static Store open(Path folder, Warn warn);

  // Reserves the folder for one campaign or merge, until the descriptor is closed. Throws
  // InputError.
  Descriptor claim() const;

  const Path& folder() const { return folder_; }
  Path folder_of(const std::string& id) const { return folder_ / "findings" / id; }

  // Ranked.
  std::vector<Finding> findings() const;
  std::optional<Finding> find(const std::string& id) const;
  // Keeps the smaller of two cases with one id. `hit` is the program as it was found. Returns
  // whether the finding is new. Stores nothing unless `can_write`.
  bool add(Case found, const Program& hit) const;
  // False if a newer gradiff wrote the finding of this id.
  bool can_write(const std::string& id) const;
  void add_hit(const std::string& id, const Program& hit) const;
  void add_mark(const std::string& id, const Mark& mark) const;
  void add_version(const std::string& id, const VersionVerdict& verdict) const;

  std::vector<std::string> corpus_names() const;
  // Lines count only for the PyTorch that they were reached in.
  std::optional<CorpusEntry> load_entry(const std::string& name,
                                        const std::string& torch_version) const;
  // Returns its name.
  std::string add_to_corpus(const CorpusEntry& entry, const std::string& torch_version) const;

  std::vector<Suspect> pending() const;
  void add_pending(const Suspect& suspect) const;
  void remove_pending(const Suspect& suspect) const;

  // A divergence that did not repeat in a fresh process, with the programs that ran before it.
  void add_flaky(const Suspect& suspect, const std::vector<Program>& before) const;
  std::vector<Path> flaky() const { return list_folder(folder_ / "flaky"); }

  std::vector<Run> runs() const;
  void save(const Run& run) const;

  // The union of the two. Merging again, or in another order, gives the same folder.
  void merge_from(const Store& other) const;
  // Whether `path` is in one of the folders that a merge reads.
  bool merges_files_at(const Path& path) const;

 private:
  Store(Path folder, Warn warn) : folder_(std::move(folder)), warn_(std::move(warn)) {}

  // Held while a `finding.json` is read and written back.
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

// Throws InputError if the file is damaged or of a newer format.
Finding load_finding(const Path& file);

}  // namespace gradiff
