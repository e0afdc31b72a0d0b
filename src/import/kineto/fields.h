// The only code that looks into parsed JSON. Numbers written as strings are accepted everywhere.
#pragma once

#include <memory>
#include <string_view>

#include "import/kineto/event.h"
#include "trace/trace.h"

namespace unstall {

class KinetoFields {
 public:
  KinetoFields();
  KinetoFields(const KinetoFields&) = delete;
  KinetoFields& operator=(const KinetoFields&) = delete;
  ~KinetoFields();

  /// False unless `json` is valid. It must stay in place while it is used, with Input::kPadding readable bytes behind.
  bool parse(std::string_view json);

  /// Of what was parsed last.
  KinetoEvent event() const;
  void apply_header(std::string_view key, Process& process) const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace unstall
