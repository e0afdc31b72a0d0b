// The keys written here are a contract: add to them, and rename none.
#pragma once

#include "doctor/checks.h"
#include "findings/comparison.h"
#include "findings/prediction.h"
#include "findings/report.h"

namespace unstall {

std::string to_json_text(const Report& report);
std::string to_json_text(const Prediction& prediction, const Warnings& warnings);
std::string to_json_text(const Comparison& comparison);
std::string to_json_text(const Checks& checks);

}  // namespace unstall
