#include "harness/scenario/server_suite.h"

#include "harness/scenario/value.h"

namespace cobatch {

Scenario server_suite(const std::string& url, ServerApi api) {
  // With the long neighbours, batches of 2, 4 and 8 bring about 200, 500 and 1,150 prompt tokens at once, yet
  // no request needs a context above 256.
  constexpr std::string_view kCases = R"(
title = "Does an answer depend on the requests batched with it?"
repeats = 5

[[probe]]
name = "greedy"
length = 37

[[probe]]
name = "seeded"
length = 24
temperature = 0.8
seed = 1

[vary]
batch_size = [2, 4, 8]
position = ["first", "last"]
neighbours = ["random", "sampling"]
neighbour_length = ["same", 160]

[[request]]
name = "early"
length = 20
max_tokens = 64

[[request]]
name = "late"
length = 180
max_tokens = 32

[[batch]]
name = "the probe joins a decode"
requests = ["early", { name = "greedy", arrival = 4 }]

[[batch]]
name = "a long prompt joins the probe"
requests = ["greedy", { name = "late", arrival = 2 }]

[[batch]]
name = "copies of the probe"
requests = ["greedy", "greedy", "greedy"]
)";
  return parse_scenario(
      fmt::format("{0}[[engine]]\nname = \"{1}\"\nserver = {{ url = {2}, api = \"{1}\" }}\n", kCases,
                  name_of(api), toml_string(url)),
      kServerSuitePath);
}

}  // namespace cobatch
