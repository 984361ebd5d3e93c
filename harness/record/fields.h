// The JSON keys of the record's structs.
#pragma once

#include "harness/record/json.h"
#include "harness/record/record.h"

namespace cobatch {

#define COBATCH_FIELD(name) visit(#name, value.name)

void fields(Point& value, auto&& visit) {
  COBATCH_FIELD(layer);
  COBATCH_FIELD(op);
}

void fields(Note& value, auto&& visit) {
  COBATCH_FIELD(topic);
  COBATCH_FIELD(text);
}

void fields(Finding& value, auto&& visit) {
  COBATCH_FIELD(cause);
  COBATCH_FIELD(case_number);
  COBATCH_FIELD(case_label);
  COBATCH_FIELD(probe);
  COBATCH_FIELD(depth);
  COBATCH_FIELD(position);
  fields(value.point, visit);
  COBATCH_FIELD(expected_answer);
  COBATCH_FIELD(answer);
  COBATCH_FIELD(notes);
  COBATCH_FIELD(replay);
  COBATCH_FIELD(spread);
  COBATCH_FIELD(spread_step);
  COBATCH_FIELD(prompt_length);
  COBATCH_FIELD(demand);
  COBATCH_FIELD(slots);
}

void fields(AxisRow& value, auto&& visit) {
  COBATCH_FIELD(name);
  COBATCH_FIELD(values);
  COBATCH_FIELD(verdict);
}

void fields(CaseRow& value, auto&& visit) {
  COBATCH_FIELD(number);
  COBATCH_FIELD(at);
  COBATCH_FIELD(batch);
  COBATCH_FIELD(skipped);
  COBATCH_FIELD(depth);
  COBATCH_FIELD(causes);
  COBATCH_FIELD(result);
}

void fields(ProbeRow& value, auto&& visit) {
  COBATCH_FIELD(name);
  COBATCH_FIELD(answer);
  COBATCH_FIELD(distinct_answers);
  COBATCH_FIELD(text);
  COBATCH_FIELD(ended);
}

void fields(LoadFigures& value, auto&& visit) {
  COBATCH_FIELD(wanted);
  COBATCH_FIELD(dropped);
  COBATCH_FIELD(drop_rate);
  COBATCH_FIELD(worst_load_over_mean);
  COBATCH_FIELD(balance_loss);
  COBATCH_FIELD(z_loss);
  COBATCH_FIELD(tokens_per_expert);
}

void fields(RankFigures& value, auto&& visit) {
  COBATCH_FIELD(count);
  COBATCH_FIELD(tokens);
  COBATCH_FIELD(rows_sent);
  COBATCH_FIELD(rows_returned);
  COBATCH_FIELD(bytes);
  COBATCH_FIELD(other_bytes);
  COBATCH_FIELD(most_ranks_per_token);
  COBATCH_FIELD(load);
  COBATCH_FIELD(expert_bytes);
}

void fields(Rate& value, auto&& visit) {
  COBATCH_FIELD(neighbours);
  COBATCH_FIELD(cases);
  COBATCH_FIELD(answers_changed);
  COBATCH_FIELD(wanted);
  COBATCH_FIELD(dropped);
  COBATCH_FIELD(dropless_factor);
}

void fields(SweepRow& value, auto&& visit) {
  COBATCH_FIELD(name);
  COBATCH_FIELD(policy);
  COBATCH_FIELD(factor);
}

void fields(OpDigest& value, auto&& visit) {
  fields(value.point, visit);
  COBATCH_FIELD(digits);
}

void fields(Result& value, auto&& visit) {
  COBATCH_FIELD(index);
  COBATCH_FIELD(scenario);
  COBATCH_FIELD(title);
  COBATCH_FIELD(line);
  COBATCH_FIELD(engine);
  COBATCH_FIELD(model);
  COBATCH_FIELD(seeded);
  COBATCH_FIELD(target);
  COBATCH_FIELD(verdict);
  std::optional<Cause> first = value.causes.empty() ? std::nullopt : std::optional(value.causes.front());
  visit("cause", first);
  COBATCH_FIELD(causes);
  COBATCH_FIELD(depth);
  COBATCH_FIELD(sight);
  COBATCH_FIELD(expected);
  COBATCH_FIELD(passed);
  COBATCH_FIELD(error);
  COBATCH_FIELD(failures);
  COBATCH_FIELD(remarks);
  COBATCH_FIELD(hash);
  COBATCH_FIELD(answer_hash);
  COBATCH_FIELD(scenario_hash);
  COBATCH_FIELD(model_hash);
  COBATCH_FIELD(portable);
  COBATCH_FIELD(recorded);
  COBATCH_FIELD(cases_run);
  COBATCH_FIELD(cases_differing);
  COBATCH_FIELD(cases_skipped);
  COBATCH_FIELD(answers_changed);
  COBATCH_FIELD(distinct_answers);
  COBATCH_FIELD(probes);
  COBATCH_FIELD(load);
  COBATCH_FIELD(rates);
  COBATCH_FIELD(ranks);
  COBATCH_FIELD(sweep);
  COBATCH_FIELD(findings);
  COBATCH_FIELD(ops);
  COBATCH_FIELD(axes);
  COBATCH_FIELD(cases);
}

void fields(Shard& value, auto&& visit) {
  COBATCH_FIELD(index);
  COBATCH_FIELD(count);
}

void fields(Record& value, auto&& visit) {
  COBATCH_FIELD(format);
  COBATCH_FIELD(numerics);
  COBATCH_FIELD(version);
  COBATCH_FIELD(isa);
  COBATCH_FIELD(suite);
  COBATCH_FIELD(shard);
  COBATCH_FIELD(partial);
  COBATCH_FIELD(gaps);
  COBATCH_FIELD(results);
}

#undef COBATCH_FIELD

}  // namespace cobatch
