#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cobatch {

// An enum gets its spellings from a function `enum_names(Enum)` beside it, in the order of its values.
template <class... Text>
constexpr auto spellings(Text... names) {
  return std::array<std::string_view, sizeof...(Text)>{names...};
}

template <class Enum>
concept Named = requires { enum_names(Enum{}); };

template <Named Enum>
constexpr std::string_view name_of(Enum value) {
  return enum_names(value)[static_cast<size_t>(value)];
}

// Names are equal if their folds are: letter case is ignored, and '-', '_' and ' ' count as the same.
std::string fold_name(std::string_view name);
std::optional<size_t> find_name(std::string_view text, std::span<const std::string_view> names);

// The name that `text` is likely a misspelling of.
std::optional<std::string_view> nearest_name(std::string_view text, std::span<const std::string_view> names);

// The end of a message about an unknown `text`: the nearest of `names` if one is near, else all of them.
std::string suggest(std::string_view text, std::span<const std::string_view> names);

// As find_name, but an unknown name is an InputError that calls it a `what`.
size_t parse_name(std::string_view what, std::string_view text, std::span<const std::string_view> names);

template <Named Enum>
Enum parse_enum(std::string_view what, std::string_view text) {
  return static_cast<Enum>(parse_name(what, text, enum_names(Enum{})));
}

}  // namespace cobatch
