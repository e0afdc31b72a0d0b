#pragma once

#include "card/card.h"
#include "doctor/checks.h"
#include "findings/comparison.h"
#include "findings/gate.h"
#include "findings/prediction.h"
#include "findings/report.h"
#include "render/screen.h"

namespace unstall {

/// Fits the screen unless `complete`. `arguments` name the trace in the next command to type.
std::string draw_report(const Report& report, const std::string& arguments, const Screen& screen, bool complete);

std::string draw_prediction(const Prediction& prediction, const Screen& screen);
std::string draw_comparison(const Comparison& comparison, const Screen& screen);
std::string draw_gate(const std::vector<GateResult>& results, const Screen& screen);
std::string draw_card(const Card& card, const Screen& screen);
std::string draw_checks(const Checks& checks, const Screen& screen);
void draw_warnings(const Warnings& warnings, std::size_t most, Page& page);

}  // namespace unstall
