// The cells and sentences that all reports share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "harness/record/record.h"
#include "harness/report/console.h"

namespace cobatch {

// A row for each result.
Table verdict_table(std::span<const Result> results);

// For sweeps: a row for each result and kind of neighbours, and one for each policy with the smallest factor
// that dropped nothing. Either is empty where it has nothing to show.
Table sweep_table(std::span<const Result> results);
Table rank_table(std::span<const Result> results);
Table dropless_table(std::span<const Result> results);

// Whether a report should explain this result. Of a sweep's rows that passed, one is enough.
bool merits_details(const Result& result, std::span<const Result> results);

// What there is to say of one result beyond its row.
std::vector<Note> details(const Result& result);

std::string failure_text(const Result& result);
std::string verdict_text(const Result& result);
std::string causes_text(const Result& result);

// The results, cut where the scenario changes.
std::vector<std::span<const Result>> by_scenario(std::span<const Result> results);

std::string percent(double part);

// Such as "3/12 (25.0%)".
std::string share(uint64_t part, uint64_t whole);

// Such as "case 3: batch_size 2, position first".
std::string case_heading(const Finding& finding);

// Such as "5 passed, 0 failed".
std::string summary(const Record& record);

}  // namespace cobatch
