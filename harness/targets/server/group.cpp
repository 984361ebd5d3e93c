#include "harness/targets/server/group.h"

#include <cmath>
#include <numeric>

#include "engine/base/json_file.h"
#include "harness/targets/process/clock.h"

namespace cobatch {
namespace {

class Group {
 public:
  Group(Http& http, const Api& api, std::span<const Order> orders, const Gauge* gauge, double step_seconds)
      : http_(http), api_(api), gauge_(orders.size() > 1 ? gauge : nullptr), step_seconds_(step_seconds) {
    outcome_.completions.resize(orders.size());
    outcome_.company.assign(orders.size(), 1);
    std::vector<size_t> places(orders.size());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, {}, [&](size_t place) { return orders[place].arrival; });
    for (const size_t place : places) {
      const Order& order = orders[place];
      if (parcels_.empty() || parcels_.back().arrival() != order.arrival ||
          !api.shares_call(parcels_.back().orders, order))
        parcels_.emplace_back();
      parcels_.back().orders.push_back(order);
      parcels_.back().places.push_back(place);
    }
    for (Parcel& parcel : parcels_) {
      parcel.body = parse_json(api.spec().extra, "'extra'");
      parcel.body.update(api.body(parcel.orders));
    }
  }

  GroupOutcome run() {
    while (sent_ < parcels_.size() || any_under_way()) {
      if (sent_ < parcels_.size() && is_next_wave_due()) send_wave();
      watch();
      http_.advance(sent_ < parcels_.size() || wants_readings() ? 0.001 : 1);
      // A failure ends the group at once.
      for (const Parcel& parcel : sent()) {
        if (parcel.call->done()) parcel.call->text();
      }
    }
    for (const Parcel& parcel : parcels_) unpack(parcel);
    return std::move(outcome_);
  }

 private:
  // The orders of one call.
  struct Parcel {
    std::vector<Order> orders;
    std::vector<size_t> places;
    nlohmann::json body;
    std::unique_ptr<Http::Call> call;
    bool polled = false;  // under way at some moment of the present reading

    size_t arrival() const { return orders[0].arrival; }
  };

  std::span<Parcel> sent() { return std::span(parcels_).first(sent_); }
  bool any_under_way() {
    return std::ranges::any_of(sent(), [](const Parcel& parcel) { return !parcel.call->done(); });
  }
  bool wants_readings() const {
    return gauge_ != nullptr && std::ranges::min(outcome_.company) < outcome_.company.size();
  }

  // A wave waits for the requests that would have ended by its step, and then for as many steps as it is
  // late, counted from when the gauge showed the others running.
  bool is_next_wave_due() {
    if (!any_under_way()) return true;
    const size_t arrival = parcels_[sent_].arrival();
    const auto lingers = [&](const Parcel& parcel) {
      return !parcel.call->done() && std::ranges::all_of(parcel.orders, [&](const Order& order) {
        return order.arrival + order.max_tokens <= arrival;
      });
    };
    const auto steps = static_cast<double>(arrival - parcels_[sent_ - 1].arrival());
    return std::ranges::none_of(sent(), lingers) &&
           steady_seconds() >= running_since_ + steps * step_seconds_;
  }

  void send_wave() {
    for (const size_t arrival = parcels_[sent_].arrival();
         sent_ < parcels_.size() && parcels_[sent_].arrival() == arrival; ++sent_) {
      Parcel& parcel = parcels_[sent_];
      parcel.call = std::make_unique<Http::Call>(http_, api_.route(), &parcel.body);
      parcel.polled = true;
    }
    wave_sent_ = next_poll_ = steady_seconds();
    running_since_ = gauge_ != nullptr ? INFINITY : wave_sent_;
  }

  void watch() {
    constexpr double kLongestPause = 0.1;
    const double now = steady_seconds();
    if (poll_ && poll_->done()) {
      note(read_gauge(*gauge_, *poll_).value_or(0));
      poll_.reset();
      next_poll_ = now + std::min((now - wave_sent_) / 20, kLongestPause);
    }
    if (poll_ || !wants_readings() || now < next_poll_) return;
    for (Parcel& parcel : sent()) parcel.polled = !parcel.call->done();
    poll_ = std::make_unique<Http::Call>(http_, gauge_->route, nullptr);
  }

  // A count does not say who is running, so it proves something of a request only if it covers all under way.
  void note(size_t running) {
    outcome_.peak = std::max(outcome_.peak, running);
    if (running > 0) running_since_ = std::min(running_since_, steady_seconds());
    std::vector<size_t> under_way;
    for (const Parcel& parcel : sent()) {
      if (parcel.polled) under_way.insert(under_way.end(), parcel.places.begin(), parcel.places.end());
    }
    if (running != under_way.size()) return;
    for (const size_t place : under_way) outcome_.company[place] = std::max(outcome_.company[place], running);
  }

  void unpack(const Parcel& parcel) {
    std::vector<Completion> completions = api_.parse(parcel.call->json());
    if (completions.size() != parcel.orders.size())
      throw RunError("the server answered {} of {} prompts", completions.size(), parcel.orders.size());
    for (size_t i = 0; i < completions.size(); ++i) {
      const size_t length = completions[i].tokens.size();
      if (!completions[i].text && length != parcel.orders[i].max_tokens) {
        throw RunError(
            "the server gave {} tokens where {} were asked for, after a prompt of {}; is its context too "
            "short?",
            length, parcel.orders[i].max_tokens, parcel.orders[i].prompt.size());
      }
      outcome_.completions[parcel.places[i]] = std::move(completions[i]);
    }
  }

  Http& http_;
  const Api& api_;
  const Gauge* gauge_;
  double step_seconds_;
  std::vector<Parcel> parcels_;  // by arrival
  size_t sent_ = 0;
  std::unique_ptr<Http::Call> poll_;
  double wave_sent_ = 0;
  double running_since_ = 0;
  double next_poll_ = 0;
  GroupOutcome outcome_;
};

}  // namespace

GroupOutcome send_group(Http& http, const Api& api, std::span<const Order> orders, const Gauge* gauge,
                        double step_seconds) {
  return Group(http, api, orders, gauge, step_seconds).run();
}

std::optional<size_t> read_gauge(const Gauge& gauge, const Http::Call& call) {
  try {
    return gauge.read(call.text());
  } catch (const RunError&) {
    return std::nullopt;
  }
}

}  // namespace cobatch
