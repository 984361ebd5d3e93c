#pragma once

#include "harness/record/record.h"
#include "harness/text/tokenizer.h"

namespace cobatch {

// Puts the probes' answers into words, and both answers of each finding where they part.
void add_answer_texts(const Tokenizer& tokenizer, Result& result);

}  // namespace cobatch
