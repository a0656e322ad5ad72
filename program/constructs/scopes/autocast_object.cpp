// A `torch.autocast` object that a program keeps in a variable, changes, and enters with `with`.
#include "program/constructs/scopes/autocast.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

constexpr Feature kAutocastObject{
    .name = "autocast_object",
    .share = 0.06,
    .description = "autocast entered by hand or through a reused object",
    .companion = &kRepeatCall,
    .is_costly = true,
    .needs_dynamo = true};

size_t autocast_object(const Checker& checker, const Args& args) {
  const auto* id = std::get_if<AutocastObjectId>(&checker.binding(args["object"].value.name()));
  require(id != nullptr, "an autocast_object");
  return static_cast<size_t>(*id);
}

DType half_dtype(const Args& args) {
  const DType dtype = args.dtype_or("dtype", DType::kBF16);
  require(is_half(dtype), "bf16 or f16");
  return dtype;
}

void create_object(Checker& checker, const Statement& statement, const Args& args) {
  std::vector<DType>& objects = checker.facts().autocast_objects;
  objects.push_back(half_dtype(args));
  checker.define_results(statement, {static_cast<AutocastObjectId>(objects.size() - 1)});
}

void enter_object(Context& context, const Args& args, const Checker& checker) {
  // A `torch.autocast` object remembers only one previous state. Entering it again while inside it
  // overwrites that state, and autocast then stays on after both blocks have ended.
  checker.avoid(context.in_autocast_object, "an autocast object inside another");
  context.in_autocast_object = true;
  context.enter_autocast(true, checker.facts().autocast_objects[autocast_object(checker, args)]);
}

Ref any_object(Builder& b) {
  const std::vector<Name> objects = b.checker().visible_autocast_objects();
  require(!objects.empty(), "an autocast object");
  return {b.rng().pick(objects)};
}

void add_indirect_autocast(Builder& b, const Fill& fill) {
  if (!b.checker().visible_autocast_objects().empty() && b.rng().chance(0.7))
    return b.in_scope(make("with", {any_object(b)}), fill);
  Statement scope = draw_autocast(b);
  scope["manual"] = true;
  b.in_scope(std::move(scope), fill);
}

void change_object(Builder& b) { b.emit(b.draw(op_named("set_autocast_dtype"), {any_object(b)})); }

}  // namespace

void declare_autocast_object(Table& t) {
  const DTypes halves{DType::kBF16, DType::kF16};
  t.group("action", Form::kAction);
  t.add("autocast_object", "torch.autocast({device}, dtype={dtype})")
      .arg("dtype", dtypes(halves))
      .does(create_object)
      .has_one_result();
  t.add("set_autocast_dtype", "{object}.fast_dtype = {dtype}")
      .arg("object", {Kind::kName})
      .arg("dtype", dtypes(halves))
      .does([](Checker& checker, const Statement&, const Args& a) {
        checker.facts().autocast_objects[autocast_object(checker, a)] = half_dtype(a);
      });

  t.group("scope", Form::kScope);
  t.add("with", "with {object}:")
      .arg("object", {Kind::kName})
      .with(Trait::kSetsAutocast)
      .enters(enter_object)
      .simplified([](const Statement&) { return replace_scope(make("autocast", {"bf16"})); });

  t.generate(Slot::kSetUp, kAutocastObject, 0.6,
             [](Builder& b) { b.emit(b.draw(op_named("autocast_object"))); });
  t.generate(Slot::kAroundOps, kAutocastObject, 0.3, add_indirect_autocast);
  t.generate(Slot::kAfterCall, kAutocastObject, 0.1, change_object);
  t.generate(Slot::kBetweenCalls, kAutocastObject, 0.8, change_object);
}

}  // namespace gradiff
