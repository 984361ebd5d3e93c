#include "harness/targets/server/server_target.h"

#include <cmath>
#include <mutex>
#include <random>
#include <thread>

#include "harness/targets/process/clock.h"
#include "harness/targets/server/group.h"
#include "harness/targets/server/logprobs.h"

namespace cobatch {
namespace {

using namespace std::chrono_literals;

std::unique_ptr<Api> make_api(const ServerSpec& spec) {
  constexpr std::array kMakers{llama_cpp_api, vllm_api, sglang_api, openai_api};
  return kMakers[static_cast<size_t>(spec.api)](spec);
}

Order order_for(const Member& member, const Conditions& conditions) {
  const Request& request = member.request;
  Order order{request.prompt,         request.max_tokens,       request.sampling,
              request.script.arrival, member.probe.has_value(), conditions.prefix_cache};
  if (member.probe) order.sampling.seed = order.sampling.seed.value_or(0);
  if (order.sampling.temperature == 0) order.sampling = {};  // so that all greedy requests can share a call
  return order;
}

class ServerTarget final : public OutsideTarget {
 public:
  ServerTarget(const ServerSpec& spec, const OutsideOptions& options, bool has_text)
      : options_(options), http_(spec.url, options), api_(make_api(spec)), reader_(spec.top_logprobs) {
    points_ = {{{}, "logits"}, {{}, "token"}};
    reach_.kind = TargetKind::kServer;
    reach_.max_requests = options.concurrency;
    reach_.fixed = {AxisKind::kCancel,   AxisKind::kStepTokens, AxisKind::kPreempt, AxisKind::kDraft,
                    AxisKind::kPageSize, AxisKind::kCache,      AxisKind::kPadTo,   AxisKind::kThreads,
                    AxisKind::kIsa,      AxisKind::kBackend};
    reach_.fixed.insert(kRankAxes.begin(), kRankAxes.end());
    if (has_text) api_->switch_to_text();
    guarded([&] {
      await_start();
      api_->meet(http_, reach_);
      warm_up();
      choose_gauge();
    });
    reach_.model = fmt::format("{:.200}", http_.redact(reach_.model));
    constexpr size_t kReserved = 8;  // servers keep the last few positions of their context free
    reach_.max_positions = std::clamp(reach_.max_positions, 2 * kReserved, kMaxRequestTokens) - kReserved;
    reach_.attempts = gauge_ ? 3 : 1;
  }

  Depth sight() const override { return reader_.saw_any() ? Depth::kLogits : Depth::kTokens; }
  size_t requests_sent() const override { return sent_; }
  bool departs(const Conditions& conditions) const override { return conditions.prefix_cache; }

  std::vector<Token> tokenize(const std::string& text) const override {
    std::vector<Token> tokens;
    guarded([&] { tokens = api_->tokenize(http_, text); });
    return tokens;
  }

  Run run(std::span<const Member> members, const Conditions& conditions) const override {
    check_vocab(members);
    Run run;
    guarded([&] { run = run_batch(members, conditions); });
    return run;
  }

  std::vector<std::string> remarks() const override {
    std::vector<std::string> remarks = reader_.remarks();
    if (gauge_ && peak_ > 0)
      remarks.push_back(
          fmt::format("the most requests that {} showed running at once: {}", gauge_->name, peak_));
    if (!gauge_) remarks.push_back(missing_gauge());
    if (!api_->isolates())
      remarks.emplace_back("this API cannot keep a prompt from the server's prefix cache");
    return remarks;
  }

  std::optional<std::string> doubt(const Load&) const override {
    if (crowded_) {
      return fmt::format(
          "{} counted requests that cobatch had not sent, so other clients use the server, or it is no "
          "count of running requests",
          gauge_->name);
    }
    if (leaked_) {
      return fmt::format(
          "the server took part of a probe from its prefix cache, and so never computed it in company; {}",
          api_->flush_route() ? "see --flush-cache" : "turn the cache off, there or through the key 'extra'");
    }
    return reader_.doubt();
  }

 private:
  // One at a time, since runs would otherwise be each other's neighbours.
  void guarded(FunctionRef<void()> action) const {
    const std::scoped_lock lock(mutex_);
    try {
      action();
    } catch (const nlohmann::json::exception& error) {
      const std::string_view what = error.what();  // starts with the library's own "[code] "
      throw RunError("{}: the reply does not fit the API '{}': {}", api_->spec().url,
                     name_of(api_->spec().api), what.substr(what.find("] ") + 2));
    }
  }

  void await_start() {
    const double deadline = steady_seconds() + options_.wait_seconds;
    for (std::string cause; options_.wait_seconds > 0; std::this_thread::sleep_for(200ms)) {
      try {
        http_.fetch("/v1/models")->text();
        return;
      } catch (const Refused& refused) {
        if (refused.status < 500) return;
        cause = refused.what();
      } catch (const Unreachable& unreachable) {
        cause = unreachable.what();
      } catch (const Busy& busy) {
        cause = busy.what();
      }
      if (steady_seconds() > deadline)
        throw RunError("the server did not start within {:g} s: {}", options_.wait_seconds, cause);
    }
  }

  // A first request may compile kernels or capture graphs. It also shows whether the server takes ids.
  void warm_up() {
    const Order order{{'H', 'e', 'l', 'l', 'o'}, 8};
    try {
      read(send({order}), 0, order);
    } catch (const Refused& refused) {
      if ((refused.status != 400 && refused.status != 422) || !api_->switch_to_text()) throw;
      warm_up();
    }
  }

  void choose_gauge() {
    const std::string& metric = api_->spec().metric;
    for (const Gauge& gauge : metric.empty() ? api_->gauges() : std::vector{prometheus_gauge(metric)}) {
      if (!gauge_ && read_gauge(gauge, *http_.fetch(gauge.route))) gauge_ = gauge;
    }
  }

  std::string missing_gauge() const {
    const std::string& metric = api_->spec().metric;
    if (!metric.empty())
      return fmt::format("/metrics has no '{}', so nothing can show that requests ran together", metric);
    return "the server does not say how many requests it is running, so nothing can show that they ran "
           "together; "
           "turn its metrics on, or name one with --metric";
  }

  // A reading is evidence only if the gauge starts from 0.
  void await_idle() const {
    constexpr double kPatienceSeconds = 3;
    const double deadline = steady_seconds() + kPatienceSeconds;
    while (gauge_ && !crowded_ && read_gauge(*gauge_, *http_.fetch(gauge_->route)) > 0U) {
      crowded_ = steady_seconds() > deadline;
      std::this_thread::sleep_for(5ms);
    }
  }

  void flush() const {
    const nlohmann::json nothing = nlohmann::json::object();
    try {
      const std::string reply = http_.fetch(api_->flush_route().value(), &nothing)->text();
      if (field(nlohmann::json::parse(reply.substr(0, 1000), nullptr, false), "success") == false)
        throw Busy("it could not flush its cache", 0);
    } catch (const Refused& refused) {
      if (refused.status != 400) throw;
      throw Busy(refused.what(), 0);  // SGLang, while any request runs
    }
  }

  // From a fresh state. A request that is turned away would come back to other neighbours, so all go again.
  GroupOutcome send(std::vector<Order> orders) const {
    GroupOutcome outcome;
    with_backoff([&] {
      await_idle();
      if (options_.flush_cache) flush();
      const size_t group = sent_;
      for (Order& order : orders) {
        order.salt = fmt::format("cobatch-{:016x}-{}", nonce_, order.caches ? group : sent_);
        ++sent_;
      }
      const double start = steady_seconds();
      outcome = send_group(http_, *api_, orders, gauge_ ? &*gauge_ : nullptr, step_seconds_);
      if (orders.size() == 1)
        step_seconds_ =
            std::min(step_seconds_, (steady_seconds() - start) / static_cast<double>(orders[0].max_tokens));
    });
    peak_ = std::max(peak_, outcome.peak);
    crowded_ = crowded_ || outcome.peak > orders.size();
    return outcome;
  }

  Trace read(const GroupOutcome& outcome, size_t member, const Order& order) const {
    Completion completion = outcome.completions[member];
    if (completion.text) completion.text = http_.redact(*completion.text);
    for (Reading& reading : completion.readings) reading.token = http_.redact(reading.token);
    Trace trace = reader_.trace(std::move(completion), order.prompt.size());
    trace.member = member;
    trace.company = outcome.company[member];
    if (outcome.completions[member].cached > 0) trace.events.add(Event::kCacheHit);
    return trace;
  }

  Run run_batch(std::span<const Member> members, const Conditions& conditions) const {
    std::vector<Order> orders;
    for (const Member& member : members) {
      const Order& order = orders.emplace_back(order_for(member, conditions));
      // Where the cache cannot be avoided, even a probe's first run must find it warm, or it would pass for
      // noise.
      if (member.probe && !api_->isolates() &&
          primed_.insert(hash_bytes(std::as_bytes(std::span(order.prompt)))).second)
        send({{order.prompt, 1}});
    }
    const GroupOutcome outcome = send(orders);
    Run run;
    size_t first_wave_tokens = 0;
    for (size_t member = 0; member < members.size(); ++member) {
      if (orders[member].arrival == 0) first_wave_tokens += orders[member].prompt.size();
      if (!members[member].probe) continue;
      Trace& trace = run.traces.emplace_back(read(outcome, member, orders[member]));
      leaked_ = leaked_ || (trace.events.has(Event::kCacheHit) && !conditions.prefix_cache);
      if (members[member].request.script.teacher_forced)
        force(orders, members[member].request.guesses, trace);
      run.events.add(trace.events);
      Shapes::note(run.shapes.step_requests, trace.company);
    }
    Shapes::note(run.shapes.step_rows, first_wave_tokens);
    return run;
  }

  // Replaces each decoded token by the first one after a prompt that holds all before it.
  void force(const std::vector<Order>& orders, std::span<const Token> guesses, Trace& trace) const {
    const std::vector<Visit> decoded = trace.visits;
    size_t known = 1;
    for (; known < trace.answer.size() && trace.answer[known - 1] == guesses[known - 1]; ++known) {
      // Inside a UTF-8 sequence, where logprobs are missing, a new request could not choose the same token.
      if (decoded[known - 1].hashes.empty()) {
        trace.answer[known] = guesses[known];
        trace.readings[known] = {token_label(guesses[known]), {}, {}};
        trace.visits[known].hashes.clear();
        continue;
      }
      std::vector<Order> round = orders;
      for (Order& order : round)
        order.max_tokens = round.size() == 1 ? 1 : std::max(order.max_tokens, known + 1) - known;
      Order& own = round[trace.member];
      own.prompt.insert(own.prompt.end(), guesses.begin(), guesses.begin() + static_cast<ptrdiff_t>(known));
      const Trace next = read(send(round), trace.member, own);
      trace.answer[known] = next.answer[0];
      trace.readings[known] = next.readings[0];
      trace.visits[known] = next.visits[0];
      trace.events.add(Event::kDraftAccepted);
    }
    trace.answer.resize(known);
    trace.readings.resize(known);
    trace.visits.resize(known);
  }

  OutsideOptions options_;
  mutable Http http_;
  std::unique_ptr<Api> api_;
  std::optional<Gauge> gauge_;
  uint64_t nonce_ = uint64_t{std::random_device()()} << 32 | std::random_device()();  // no salt is used twice

  mutable std::mutex mutex_;
  mutable LogprobReader reader_;
  mutable std::set<Hash> primed_;
  mutable double step_seconds_ = 1;  // the shortest seen
  mutable size_t sent_ = 0;
  mutable size_t peak_ = 0;
  mutable bool crowded_ = false;
  mutable bool leaked_ = false;
};

}  // namespace

std::shared_ptr<const OutsideTarget> connect_to_server(const ServerSpec& spec, const OutsideOptions& options,
                                                       bool has_text) {
  return std::make_shared<ServerTarget>(options.applied_to(spec), options, has_text);
}

}  // namespace cobatch
