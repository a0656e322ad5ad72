#include "runtime/native/aot/faults.h"
#include "fuzz/search/native_selection.h"
#include "generators/generate.h"
#include "runtime/native/native_test.h"
#include "triage/confirm/judge.h"
#include "triage/explain/explain.h"

namespace gradiff {
namespace {

using PlantedFaults = NativeTest;

TEST_F(PlantedFaults, EachCauseADivergenceThatTheHealthyEngineLacks) {
  Selection selection;
  selection.select_features("-false_assumption,repeat_call=2,compiled_autograd=3,tensor_hook=2");
  selection = native_subset(selection);
  std::vector<native::FaultInfo> unseen(native::all_faults().begin(), native::all_faults().end());
  for (int index = 0; index < 20000 && !unseen.empty(); ++index) {
    Rng rng = rng_for(3, index);
    const Program program = generate(selection, rng).program;
    if (may_assume_falsely(program, Device::kCpu)) continue;
    ASSERT_FALSE(judge(engine, program, {}).diverges()) << print(program);
    std::erase_if(unseen, [&](const native::FaultInfo& fault) {
      return judge(engine, program,
                   {.settings = {{std::string(kPlantSetting), std::string(fault.name)}}})
          .diverges();
    });
  }
  for (const native::FaultInfo& fault : unseen) ADD_FAILURE() << fault.name << " was never seen";
}

}  // namespace
}  // namespace gradiff
