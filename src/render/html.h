// Each gives one file that works offline. Its script, in render/page, draws the data that is embedded here.
#pragma once

#include "card/card.h"
#include "findings/comparison.h"
#include "findings/details.h"

namespace unstall {

/// `model` is that of the report's focus, or null where there is no GPU work.
std::string report_page(const Report& report, const Model* model, const std::string& title);
std::string comparison_page(const Comparison& comparison, const std::string& title);
std::string card_page(const Card& card);

}  // namespace unstall
