// What the writers of JSON share. The library is slow to compile, so only they include this.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace unstall {

using Json = nlohmann::ordered_json;
constexpr int kSchema = 1;

template <class Item, class Convert>
Json list_of(const std::vector<Item>& items, Convert convert) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

/// ASCII only, so that no control character of any script reaches a terminal.
inline std::string text_of(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

}  // namespace unstall
