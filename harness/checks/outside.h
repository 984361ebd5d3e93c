// Diagnosing an engine that is not ours. No part of it can be switched off, so the experiments change the
// case.
#pragma once

#include "harness/checks/trial.h"

namespace cobatch {

// Runs the case with just one of its disturbances at a time, and blames each that brings a difference alone.
std::vector<Blame> diagnose_from_outside(Subject& subject, const Case& batch, const Difference& difference,
                                         const Trace& trace);

// How far the scores moved, and where and how narrowly the answers part.
std::vector<Note> compare_readings(const Trace& alone, const Trace& other, const Member& member);

// A sentence for each axis that decides whether there is a difference.
std::vector<std::string> name_deciding_axes(const Result& result);

}  // namespace cobatch
