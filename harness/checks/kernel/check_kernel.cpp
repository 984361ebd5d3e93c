#include "harness/checks/kernel/check_kernel.h"

#include <algorithm>
#include <set>

#include "engine/base/files.h"
#include "engine/model/source.h"
#include "harness/checks/kernel/baseline.h"

namespace cobatch::kernel {
namespace {

template <class T>
std::vector<T> choose_among(const std::vector<T>& asked, const std::vector<T>& offered,
                            const Description& kernel) {
  for (const T item : asked) {
    if (std::ranges::count(offered, item) == 0) throw InputError("{} has no {}", kernel.name, name_of(item));
  }
  return asked.empty() ? offered : asked;
}

std::vector<Shape> choose_shapes(Op op, const Request& request) {
  std::vector<Shape> shapes;
  if (op == Op::kRowwise) {
    shapes.emplace_back();
    for (const RowwiseArray& array : request.settings.arrays) {
      if (array.role != Role::kOutput) shapes[0].push_back(array.width);
    }
    return shapes;
  }
  if (!request.model.empty()) shapes = model_shapes(op, open_model(request.model).config);
  for (const std::string& text : request.shapes) shapes.push_back(parse_shape(op, text));
  return request.model.empty() && shapes.empty() ? default_shapes(op) : shapes;
}

std::vector<Job> plan_jobs(const Description& kernel, const Request& request) {
  const std::vector<Op> ops = choose_among(request.ops, kernel.ops, kernel);
  if (ops.size() > 1 && !request.shapes.empty())
    throw InputError("a shape needs one op: choose it with --op");
  if (request.settings.threads > 1 && !kernel.takes_threads)
    throw InputError("the threads of {} cannot be set", kernel.name);
  std::vector<Job> jobs;
  for (const Op op : ops) {
    const std::vector<Shape> shapes = choose_shapes(op, request);
    if (shapes.empty() && (ops.size() == 1 || !request.ops.empty()))
      throw InputError("the model {} has no {}", request.model, name_of(op));
    for (const Dtype dtype : choose_among(request.dtypes, kernel.dtypes, kernel)) {
      for (const Shape& shape : shapes) jobs.push_back({op, dtype, shape, request.settings});
    }
  }
  return jobs;
}

bool broke(const Result& result) {
  return std::ranges::count(result.findings, Check::kCrash, &Finding::check) > 0;
}

const Result& find_result(const Record& record, const Job& job, const std::string& path) {
  const std::string wanted = label({.op = job.op, .dtype = job.dtype, .shape = job.shape});
  const auto found = std::ranges::find(record.results, wanted, label);
  if (found == record.results.end()) throw InputError("{}: the baseline has no {}", path, wanted);
  return *found;
}

Result examine_old(Runner& runner, Job job) {
  job.settings.skip = {Check::kExperts,    Check::kChunks,    Check::kPosition, Check::kMemory,
                       Check::kNeighbours, Check::kAlignment, Check::kThreads};
  Result result = runner.examine(job);
  if (broke(result))
    throw RunError("the old kernel broke on {}. {}", label(result), result.findings.back().text);
  return result;
}

// Other findings need the plan that found them.
std::optional<size_t> rows_to_replay(const Finding& finding, const Settings& settings) {
  const Batch& call = finding.call;
  if (call.keys > 0 || call.prefill > 0 || call.before != Content::kOrdinary) return settings.max_rows;
  return std::max<size_t>(call.rows, 2);
}

// A default shape that the kernel declines is only left out. One that the user named is not.
void conclude(const Request& request, Record& record) {
  const bool named = !request.shapes.empty() || !request.model.empty();
  std::set<Verdict> verdicts;
  std::set<size_t> switches;
  std::set<std::pair<Op, Dtype>> covered;
  bool clean = true;
  bool all_compared = true;
  for (const Result& result : record.results) {
    if (result.declined) continue;
    covered.emplace(result.op, result.dtype);
    verdicts.insert(result.verdict);
    switches.insert(result.switches.begin(), result.switches.end());
    clean &= result.findings.empty();
    all_compared &= result.change.has_value();
    if (result.error) record.accurate = record.accurate.value_or(true) && *result.error <= 1;
    if (result.change) record.same_bits = record.same_bits.value_or(true) && result.change->same_bits;
  }
  for (const Result& result : record.results) {
    if (result.declined && (named || !covered.contains({result.op, result.dtype})))
      verdicts.insert(Verdict::kInconclusive);
  }
  for (const Verdict verdict :
       {Verdict::kInvariant, Verdict::kInconclusive, Verdict::kDependent, Verdict::kNondeterministic}) {
    if (verdicts.contains(verdict)) record.verdict = verdict;
  }
  if (!all_compared && record.same_bits == true) record.same_bits.reset();
  record.switches.assign(switches.begin(), switches.end());
  record.passed = record.verdict == Verdict::kInvariant && clean &&
                  (!request.require_same_bits || record.same_bits == true);
}

void save_smallest_call(Runner& runner, const Request& request, const Record& record) {
  const Result* owner = nullptr;
  const Finding* smallest = nullptr;
  const auto size = [](const Finding& finding) {
    return finding.call.rows + finding.call.keys + finding.call.prefill;
  };
  for (const Result& result : record.results) {
    for (const Finding& finding : result.findings) {
      if (smallest != nullptr && size(finding) >= size(*smallest)) continue;
      owner = &result;
      smallest = &finding;
    }
  }
  if (smallest == nullptr) return;
  write_file(request.save_call,
             runner.dump_calls({owner->op, owner->dtype, owner->shape, request.settings}, *smallest));
}

}  // namespace

Record check_kernel(Runner& runner, const Request& request) {
  if (request.require_same_bits && request.old_kernel == nullptr && request.old_record.empty())
    throw InputError("requiring the same bits needs a baseline to compare against");
  if (!request.save_call.empty()) check_writable(request.save_call);
  Record record;
  record.kernel = runner.describe();
  const std::vector<Job> jobs = plan_jobs(record.kernel, request);
  std::optional<Record> saved;
  if (!request.old_record.empty()) {
    saved = read_record(request.old_record);
    record.against = saved->kernel;
    for (const Job& job : jobs) find_result(*saved, job, request.old_record);
  } else if (request.old_kernel != nullptr) {
    record.against = request.old_kernel->describe();
    for (const Job& job : jobs) {
      choose_among({job.op}, record.against->ops, *record.against);
      choose_among({job.dtype}, record.against->dtypes, *record.against);
    }
  }

  std::set<Op> broken;  // a hang would be waited out again at each shape
  for (const Job& job : jobs) {
    if (broken.contains(job.op)) continue;
    if (request.progress) request.progress(name_of(job.op), &job - jobs.data(), jobs.size());
    Result& result = record.results.emplace_back(runner.examine(job));
    for (Finding& finding : result.findings)
      finding.replay = request.replay(result, rows_to_replay(finding, job.settings));
    if (broke(result)) {
      broken.insert(job.op);
    } else if (record.against && !result.declined) {
      result.change = compare_with(
          saved ? find_result(*saved, job, request.old_record) : examine_old(*request.old_kernel, job),
          result);
    }
  }
  conclude(request, record);
  if (!request.save_call.empty()) save_smallest_call(runner, request, record);
  return record;
}

}  // namespace cobatch::kernel
