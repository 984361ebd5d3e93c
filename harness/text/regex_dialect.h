#pragma once

#include <string>
#include <string_view>

namespace cobatch {

// Rewrites a pattern of Oniguruma, in which tokenizer.json has them, for PCRE2. Syntax that the two may read
// differently is an InputError.
std::string to_pcre2_dialect(std::string_view pattern);

}  // namespace cobatch
