#include "harness/record/record.h"

#include "harness/record/fields.h"

namespace cobatch {

std::string to_json(const Record& record) { return print_json(encode(record)); }

}  // namespace cobatch
