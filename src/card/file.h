// A saved probe is the JSON that `probe --json` prints.
#pragma once

#include "card/card.h"

namespace unstall {

std::string to_json_text(const Card& card);

/// Throws InputError, which names the file and the cause.
Card read_card(const std::string& path);

}  // namespace unstall
