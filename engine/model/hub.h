#pragma once

#include <filesystem>
#include <string_view>

namespace cobatch {

// Whether this has the form "org/name" or "org/name@revision".
bool is_hub_name(std::string_view name);

// The model's folder in the Hugging Face cache. Nothing is downloaded: if it is not there, the InputError
// gives the command that fetches it.
std::filesystem::path find_in_hub_cache(std::string_view name);

// "hf download org/name".
std::string download_command(std::string_view name);

}  // namespace cobatch
