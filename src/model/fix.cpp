#include "model/fix.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/errors.h"

namespace unstall {
namespace {

struct Form {
  std::string_view name;
  std::string_view usage;
  double least = 0;  // both 0 where the fix takes no value
  double most = 0;
  bool needs_value = false;
  bool takes_target = true;
};

constexpr std::array<Form, 12> kForms = {{
    {"prewarm", "prewarm"},
    {"pool", "pool@RANGE"},
    {"pin", "pin[=GB_PER_S]", 0.01, 10'000},
    {"no-sync", "no-sync@RANGE"},
    {"offload-host", "offload-host@RANGE"},
    {"speedup", "speedup=FACTOR@KERNEL", 0.001, 1e9, true},
    {"occupancy", "occupancy=PERCENT@KERNEL", 1, 100, true},
    {"balance", "balance@KERNEL"},
    {"fuse", "fuse@RANGE"},
    {"graph", "graph@RANGE"},
    {"connections", "connections=N", 1, 32, true, false},
    {"non-blocking", "non-blocking", 0, 0, false, false},
}};

}  // namespace

std::vector<std::string> fix_names() {
  std::vector<std::string> names(kForms.size());
  std::transform(kForms.begin(), kForms.end(), names.begin(), [](const Form& form) { return form.name; });
  return names;
}

Fix Fix::parse(std::string_view text) {
  const std::size_t at = std::min(text.find('@'), text.size());
  const std::size_t equals = std::min(text.find('='), at);
  const auto* form =
      std::find_if(kForms.begin(), kForms.end(), [&](const Form& each) { return each.name == text.substr(0, equals); });
  if (form == kForms.end()) {
    std::string known;
    for (const Form& each : kForms) known.append(known.empty() ? "" : ", ").append(each.usage);
    throw UsageError(fmt::format("'{}' is no fix. The fixes are: {}", text, known));
  }
  const auto misused = [&](std::string_view why) {
    return UsageError(fmt::format("'{}' {}; write {}", text, why, form->usage));
  };
  Fix fix{static_cast<FixKind>(form - kForms.begin()), std::string(text.substr(std::min(at + 1, text.size()))), {}};
  if (at != text.size() && !form->takes_target) throw misused("applies to the whole process");
  if (at != text.size() && fix.target.empty()) throw misused("has no name after the @");
  if (equals == at) {
    if (form->needs_value) throw misused("needs a value");
    return fix;
  }
  if (form->most == 0) throw misused("takes no value");
  double value = 0;
  const char* end = text.data() + at - (fix.kind == FixKind::occupancy && text[at - 1] == '%' ? 1 : 0);
  const bool is_number = std::from_chars(text.data() + equals + 1, end, value).ptr == end;
  if (!is_number || !(value >= form->least && value <= form->most) ||
      (fix.kind == FixKind::connections && value != static_cast<int>(value))) {
    throw misused(fmt::format("needs a number from {:g} to {:g}", form->least, form->most));
  }
  fix.value = value;
  return fix;
}

std::string Fix::text() const {
  std::string written(kForms[static_cast<std::size_t>(kind)].name);
  if (value) written += fmt::format("={:g}", *value);
  return target.empty() ? written : written + "@" + target;
}

}  // namespace unstall
