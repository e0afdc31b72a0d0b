#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace unstall {

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts);
bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes);
bool is_any(std::string_view text, std::initializer_list<std::string_view> choices);
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
std::string lowercase(std::string_view text);
std::string_view file_name(std::string_view path);

/// The length of the well-formed UTF-8 sequence that starts `text`, or 0.
std::size_t utf8_length(std::string_view text);

/// A surrogate or a number beyond Unicode gives U+FFFD.
void append_utf8(std::string& out, char32_t code);

/// Replaces what a terminal would act on (controls, direction overrides, broken UTF-8) by visible escapes.
std::string printable(std::string_view text);

/// Quoted only where a shell would not take it as one word.
std::string shell_word(std::string_view text);

/// The text itself where it is no mangled C++ name. Not for names from a trace: the result can grow exponentially.
std::string demangle(std::string_view name);

}  // namespace unstall
