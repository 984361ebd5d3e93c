// Generates four tokens with the installed engine.
#include <cstdio>

#include "engine/kernels/cpu/isa.h"
#include "engine/model/source.h"
#include "engine/runtime/engine.h"

int main() {
  using namespace cobatch;
  const ModelSource source = open_preset("tiny");
  EngineParts parts{make_cpu_ops(available_isas().back(), KernelMode::kInvariant, Team(default_threads())),
                    std::make_unique<Router>(RoutingRule{source.config.gate})};
  const Model model = load_model(source.config, *source.weights, *parts.ops);

  const std::vector<Request> requests{{.prompt = {17, 4, 99, 23}, .max_tokens = 4}};
  Observer nobody;
  const std::vector<std::vector<Token>> answers = serve(model, parts, requests, nobody);
  for (const Token token : answers[0]) std::printf("%u\n", token);
}
