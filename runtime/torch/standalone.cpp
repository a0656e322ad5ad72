#include "runtime/torch/standalone.h"

#include <fmt/core.h>

#include "program/python/lifter.h"
#include "program/target/block_sizes.h"
#include "runtime/torch/worker_files.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kInterpreterPart = R"(

# Everything from here to the last line is needed only without a GPU. It makes Inductor write Triton
# kernels for the CPU's tensors, and runs them in Triton's interpreter.
def _main_in_interpreter():
    import pathlib, sys, tempfile

    def give_up(reason):
        print(f"Triton's interpreter cannot run this: {{reason}}", file=sys.stderr)
        sys.exit(3)

    with tempfile.TemporaryDirectory() as folder:
        package = pathlib.Path(folder, "triton_on_cpu")
        package.mkdir()
        for name, source in _TRITON_ON_CPU.items():
            (package / name).write_text(source)
        sys.path.insert(0, folder)
        try:
            import triton_on_cpu

            triton_on_cpu.enable()
        except (AttributeError, ImportError) as error:
            give_up(error)
    triton_on_cpu.choose_block_sizes({})
    try:
        main()
    except Exception as error:
        if reason := triton_on_cpu.reason_to_skip(error):
            give_up(reason)
        raise


_TRITON_ON_CPU = {{
{}}}

if device == "cpu":
    _main_in_interpreter()
else:
    main()
)";

std::string indented(const std::string& text) {
  std::string lines;
  for (const std::string& line : split(text, '\n')) {
    if (!line.empty()) lines += "    " + line + "\n";
  }
  return lines;
}

std::string import_lines(const Target& target) {
  std::string lines = target.imports.empty() ? "" : "import sys\n";
  for (const Import& import : target.imports) lines += import.in_python();
  return lines;
}

std::string export_lines() {
  return std::string(content_of(worker_files(), "backends/exporting.py")) +
         "\n\ntorch.compile = compile_by_export\n\n";
}

// Returns a module of the worker's custom_ops package, without its imports from that package.
std::string custom_ops_source(const std::string& module) {
  const std::string_view source = content_of(worker_files(), "custom_ops/" + module + ".py");
  const auto is_kept = [](const std::string& line) {
    return !line.starts_with("from gradiff_worker");
  };
  return join(filter(split(source, '\n'), is_kept), "\n");
}

}  // namespace

std::string custom_op_check_source(const std::string& function) {
  const std::string schema_checks = custom_ops_source("schema_checks");
  const bool is_schema_check = schema_checks.find("def " + function) != std::string::npos;
  return custom_ops_source("calls") + "\n\n" +
         (is_schema_check ? schema_checks : custom_ops_source("backward_check"));
}

std::string standalone_script(const Program& program, const Target& target,
                              const std::string& ending,
                              const std::optional<std::vector<std::string>>& only) {
  Target stated = target;
  stated.picks_device |= target.is_interpreted();
  const Lifted lifted = lift(program, stated, only);
  const std::string start = import_lines(target) + (target.exports() ? export_lines() : "") +
                            lifted.definitions + "\n" + lifted.run;
  if (!target.is_interpreted()) return start + ending;

  std::string sources;
  for (const EmbeddedFile& file : triton_on_cpu_files())
    sources += fmt::format("\"{}\": r'''{}''',\n", file.name, file.content);
  return start + "\ndef main():\n" + indented(ending) +
         fmt::format(kInterpreterPart, block_sizes_of(program, target), sources);
}

}  // namespace gradiff
