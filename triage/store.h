#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/files.h"
#include "triage/investigate.h"

namespace gradiff {

// A divergence that a campaign has seen but not yet investigated.
struct Suspect {
  Program program;
  std::string backend;
};

// A campaign folder; docs/campaigns.md describes what is in it. Every file is written whole or not
// at all, and programs are named by their content.
class Store {
 public:
  using Warn = std::function<void(const std::string&)>;

  // Creates the folder or opens it, and locks it. Throws InputError if another campaign holds it
  // or a newer gradiff wrote it. Damaged files are named to `warn` and left alone.
  Store(Path folder, Warn warn);

  const Path& folder() const { return folder_; }
  Path folder_of(const Finding& finding) const { return folder_ / "findings" / finding.id; }
  // Silent wrong numbers first, and among them those with no known cause.
  std::vector<Finding> findings() const;
  const Finding* with_signature(const std::string& signature, Device device) const;

  // Keeps the smaller of two cases with one signature. `hit` is the program as it was found.
  // Returns whether the finding is new.
  bool add(Case found, const Program& hit);
  void add_hit(const std::string& id, const Program& hit);

  std::vector<Program> corpus() const;
  void add_to_corpus(const Program& program) const;

  std::vector<Suspect> pending() const;
  void add_pending(const Suspect& suspect) const;
  void remove_pending(const Suspect& suspect) const;
  // A divergence that did not repeat in a fresh process.
  void add_unconfirmed(const Suspect& suspect) const;

 private:
  int record_hit(const Finding& finding, const Program& hit) const;
  std::optional<Program> try_load(const Path& path) const;

  Path folder_;
  Warn warn_;
  Descriptor lock_;
  std::vector<Finding> findings_;
};

bool is_campaign_folder(const Path& folder);
// Throws InputError if the file is damaged or of a newer format.
Finding load_finding(const Path& file);

}  // namespace gradiff
