#include "harness/scenario/cases.h"
#include "tests/support/catch.h"

namespace cobatch {
namespace {

Scenario parse(const std::string& text) {
  return parse_scenario("[model]\npreset = 'tiny'\n" + text, "s.toml");
}

TEST_CASE("only the model is required") {
  const Scenario scenario = parse("");
  CHECK(scenario.title == "s");
  CHECK(scenario.engines.size() == 1);
  CHECK(scenario.probes.at(0).request.prompt.size() == 24);
  CHECK(Cases(scenario).size() == 18);
}

TEST_CASE("a case lays its batch out as its axes say") {
  const Scenario scenario = parse(
      "[[probe]]\nprompt = 'abc'\nmax_tokens = 4\n[vary]\nbatch_size = [1, 2, 4]\nposition = [2, 'first']\n"
      "neighbours = 'copies'\nneighbour_length = 5\narrival = 3");
  const Cases cases(scenario);
  REQUIRE(cases.size() == 4);  // one of size 1, and no position 2 in size 2
  const Case made = cases.make(2, {});
  CHECK(made.label == "batch_size 4, position 2, neighbours copies, neighbour_length 5, arrival 3");
  REQUIRE(made.members.size() == 4);
  CHECK(made.members[2].probe == 0);
  CHECK(made.members[2].request.script.arrival == 3);
  CHECK(made.members[0].request.prompt == std::vector<Token>{'a', 'b', 'c', 'a', 'b'});
  CHECK(made.members[0].request.max_tokens == 7);
}

TEST_CASE("bad input names its line and cause") {
  using Row = std::pair<std::string, std::string>;
  const Row row = GENERATE(values<Row>({
      {"sead = 1", "s.toml:3: unknown key 'sead'; did you mean 'seed'?"},
      {"[[engine]]\nbatch_size = 2", "s.toml:4: unknown key 'batch_size'; it belongs in vary"},
      {"[[engine]]\nkernels = 'adaptiv'", "s.toml:4: unknown kernels 'adaptiv'; did you mean 'adaptive'?"},
      {"[vary]\nbatch_size = [2,\n0]",
       "s.toml:5: 'batch_size' must be a whole number from 1 to 16384, not 0"},
      {"[vary]\nbatch_size = 2.0", "not 2.0"},
      {"[vary]\nbatch_size = '2'", "not the text \"2\""},
      {"[vary]\nbatch_size = []", "empty list"},
      {"[vary]\nbatch_size = [2, 2]", "lists 2 twice"},
      {"[vary]\nposition = 32", "s.toml:4: position 32 needs a batch_size above 32"},
      {"[vary]\ndraws = 9000000", "the limit is 10000000"},
      {"[vary]\nneighbour_length = 40000", "s.toml:4: 40000 tokens exceed the model's context"},
      {"[[probe]]\ntokens = [1,\n256]",
       "s.toml:5: token id 256 is outside the vocabulary, which ends at 255"},
      {"[[probe]]\ntokens = [1]\nlength = 2", "use only one"},
      {"[[probe]]\nprompt = ''", "s.toml:4: the prompt has no tokens"},
      {"[[probe]]\nmax_tokens = 40000", "exceed the model's context"},
      {"[[probe]]\ntemperature = nan", "must be a number from 0 to 1000"},
      {"[[probe]]\nname = 'a'\n[[request]]\nname = 'A'", "s.toml:5: the name 'A' is used twice"},
      {"[[request]]\nname = 'idle'", "'idle' is in no [[batch]]"},
      {"[[batch]]\nrequests = ['prob']",
       "s.toml:4: no [[probe]] or [[request]] is named 'prob'; did you mean 'probe'?"},
      {"[[request]]\n[[batch]]\nrequests = ['request']", "holds no [[probe]]"},
      {"[[engine]]\ncause = 'kernel'", "'cause' needs expect"},
      {"[[engine]]\ncapacity = { policy = 'megatron', factor = 0 }",
       "s.toml:4: 'factor' must be a number above 0"},
      {"[[engine]]\ncapacity = 'megatron'", "needs a value for factor"},
      {"[[engine]]\ncapacity = { factor = 1 }", "no policy or formula"},
      {"[[engine]]\ncapacity = 'gshard'\nmodel = { preset = 'tiny-dense' }", "is dense"},
      {"path = 'x'", "either 'preset' or 'path'"},
      {std::string(5000, '.'), "s.toml:3: the line has more than 4096 dots"},
      {"[vary", "s.toml:3: not valid TOML"},
  }));
  CHECK_THROWS_WITH(parse(row.first), ContainsSubstring(row.second));
}

}  // namespace
}  // namespace cobatch
