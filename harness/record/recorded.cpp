#include "harness/record/recorded.h"

#include <algorithm>

#include "engine/base/files.h"
#include "engine/base/text.h"
#include "harness/scenario/type.h"

namespace cobatch {
namespace {

constexpr size_t kMaxRecordedBytes = size_t{64} << 20;
constexpr size_t kDigitsPerOp = 12;
constexpr size_t kOpsPerLine = 8;

const Type& recorded_type() {
  static const Type bits = Type::table({{"hardware", Type::text(), ""},
                                        {"numerics", Type::integer(1, 1e9), ""},
                                        {"scenario", Type::text(), ""},
                                        {"model", Type::text(), ""},
                                        {"hash", Type::text(), ""},
                                        {"answer_hash", Type::text(), ""},
                                        {"ops", Type::text(), ""}});
  static const Type engine = Type::table({{"name", Type::text(), ""},
                                          {"verdict", Type::choice<Verdict>(), ""},
                                          {"causes", Type::list(Type::choice<Cause>()), ""},
                                          {"bits", Type::list(bits), ""}});
  static const Type type =
      Type::table({{"format", Type::integer(1, kRecordedFormat), ""}, {"engine", Type::list(engine), ""}});
  return type;
}

const Value& need_key(const Value& table, std::string_view key) {
  const Value* value = table.find(key);
  if (value == nullptr) table.fail(fmt::format("'{}' is missing", key));
  return *value;
}

// Before the rest is parsed, as a later format may have keys that this one refuses.
void refuse_newer(std::string_view text, const std::string& origin) {
  constexpr std::string_view kKey = "format = ";
  const size_t found = text.find(kKey);
  const long format =
      found == std::string_view::npos
          ? 0
          : std::strtol(std::string(text.substr(found + kKey.size(), 10)).c_str(), nullptr, 10);
  if (format > kRecordedFormat) {
    throw InputError("{}: it has format {}, and this cobatch reads up to {}; upgrade cobatch", origin, format,
                     kRecordedFormat);
  }
}

Bits read_bits(const Value& table) {
  Bits bits{need_key(table, "numerics").as<int>(), need_key(table, "scenario").text,
            need_key(table, "model").text,         need_key(table, "hash").text,
            need_key(table, "answer_hash").text,   need_key(table, "ops").text};
  std::erase_if(bits.op_digits, [](unsigned char letter) { return std::isspace(letter) != 0; });
  return bits;
}

std::string bits_text(const std::string& hardware, const Bits& bits) {
  std::string out = "\n[[engine.bits]]\n";
  if (!hardware.empty()) out += fmt::format("hardware = {}\n", toml_string(hardware));
  out += fmt::format("hash = {}\nanswer_hash = {}\nnumerics = {}\nscenario = {}\nmodel = {}\nops = \"\"\"",
                     toml_string(bits.hash), toml_string(bits.answer_hash), bits.numerics,
                     toml_string(bits.scenario), toml_string(bits.model));
  for (size_t op = 0; op * kDigitsPerOp < bits.op_digits.size(); ++op) {
    out += (op % kOpsPerLine == 0 ? '\n' : ' ') + bits.op_digits.substr(op * kDigitsPerOp, kDigitsPerOp);
  }
  return out + "\"\"\"\n";
}

}  // namespace

std::filesystem::path Recorded::path_for(const std::filesystem::path& scenario) {
  return std::filesystem::path(scenario).replace_extension(".hashes");
}

Recorded Recorded::parse(std::string_view text, const std::string& origin) {
  refuse_newer(text, origin);
  const Value root = parse_toml(text, origin, recorded_type());
  need_key(root, "format");
  Recorded recorded;
  for (const Value& table : root.list("engine")) {
    Entry entry{need_key(table, "name").text, need_key(table, "verdict").as<Verdict>(), {}, {}};
    for (const Value& cause : table.list("causes")) entry.causes.push_back(cause.as<Cause>());
    for (const Value& bits : table.list("bits")) {
      std::string hardware;
      bits.read("hardware", hardware);
      if (!entry.bits.emplace(hardware, read_bits(bits)).second) bits.fail("these bits are recorded twice");
    }
    if (std::ranges::count(recorded.entries_, entry.engine, &Entry::engine) > 0)
      table.fail("this engine is recorded twice");
    recorded.entries_.push_back(std::move(entry));
  }
  return recorded;
}

std::optional<Recorded> Recorded::read_beside(const std::filesystem::path& scenario) {
  const std::filesystem::path path = path_for(scenario);
  if (!std::filesystem::exists(std::filesystem::symlink_status(path))) return std::nullopt;
  return parse(read_file(path, kMaxRecordedBytes), path.string());
}

void Recorded::accept(const Result& result, const std::string& hardware) {
  auto entry = std::ranges::find(entries_, result.engine, &Entry::engine);
  if (entry == entries_.end()) entry = entries_.insert(entry, {result.engine, {}, {}, {}});
  entry->verdict = result.verdict;
  entry->causes = result.causes;
  if (result.portable || result.verdict == Verdict::kNondeterministic) entry->bits.clear();
  if (!result.portable && result.verdict == Verdict::kInvariant)
    entry->bits.erase("");  // check() would hold it to them
  if (result.verdict == Verdict::kNondeterministic || (!result.portable && hardware.empty())) return;
  entry->bits[result.portable ? "" : hardware] = bits_in(result);
}

void Recorded::keep_only(const std::vector<std::string>& engines) {
  const auto place = [&](const Entry& entry) { return std::ranges::find(engines, entry.engine); };
  std::erase_if(entries_, [&](const Entry& entry) { return place(entry) == engines.end(); });
  std::ranges::sort(entries_, {}, place);
}

void Recorded::check(Result& result, const std::string& hardware, bool all_cases, bool bits_required) const {
  const auto fail = [&](const std::string& what) {
    result.failures.push_back(what + ". If that is intended, run: cobatch accept " +
                              shell_word(result.scenario));
    result.passed = false;
  };
  const auto entry = std::ranges::find(entries_, result.engine, &Entry::engine);
  if (entry == entries_.end()) {
    fail("the scenario has recorded hashes, but none for this engine");
    return;
  }
  if (const auto change = describe_change(entry->verdict, entry->causes, result); change && all_cases)
    fail("the recorded verdict " + *change);

  // A row that took on other kernels is still held to the portable bits, unless it is meant to depend on
  // them.
  auto bits = entry->bits.find(result.portable ? "" : hardware);
  if (bits == entry->bits.end() && result.verdict == Verdict::kInvariant) bits = entry->bits.find("");
  if (bits != entry->bits.end() &&
      (result.portable || !bits->first.empty() || result.verdict == Verdict::kInvariant)) {
    result.recorded = true;
    if (const auto change = describe_change(bits->second, result)) fail("the recorded " + *change);
  } else if (result.verdict != Verdict::kNondeterministic &&
             (result.portable || (bits_required && !hardware.empty()))) {
    fail("no bits are recorded for this engine" + (result.portable ? "" : " on " + hardware));
  }
}

std::string Recorded::text() const {
  std::string out = fmt::format("# Written by 'cobatch accept', and checked by 'cobatch run'.\nformat = {}\n",
                                kRecordedFormat);
  for (const Entry& entry : entries_) {
    out += fmt::format("\n[[engine]]\nname = {}\nverdict = \"{}\"\n", toml_string(entry.engine),
                       name_of(entry.verdict));
    std::string causes;
    for (const Cause cause : entry.causes)
      causes += fmt::format("{}\"{}\"", causes.empty() ? "" : ", ", name_of(cause));
    if (!causes.empty()) out += fmt::format("causes = [{}]\n", causes);
    for (const auto& [hardware, bits] : entry.bits) out += bits_text(hardware, bits);
  }
  return out;
}

}  // namespace cobatch
