// The parser's own table of keys, for editors and for the manual.
#include <map>

#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/record/json.h"
#include "harness/report/escape.h"

namespace cobatch {
namespace {

struct SchemaArguments {
  bool markdown = false;
};

Json schema_of(const Type& type) {
  switch (type.kind) {
    case Type::Kind::kFlag:
      return {{"type", "boolean"}};
    case Type::Kind::kInteger:
      return {{"type", "integer"},
              {"minimum", static_cast<int64_t>(type.least)},
              {"maximum", static_cast<uint64_t>(type.most)}};
    case Type::Kind::kNumber:
      return {{"type", "number"},
              {type.above_least ? "exclusiveMinimum" : "minimum", type.least},
              {"maximum", type.most}};
    case Type::Kind::kText:
      return {{"type", "string"}};
    case Type::Kind::kChoice:
      return {{"enum", type.names}};
    case Type::Kind::kList: {
      const Json item = schema_of(type.inner[0]);
      const Json list{
          {"type", "array"}, {"minItems", 1}, {"maxItems", static_cast<size_t>(type.most)}, {"items", item}};
      return {{"anyOf", Json::array({list, item})}};
    }
    case Type::Kind::kEither:
      return {{"anyOf", Json::array({schema_of(type.inner[0]), schema_of(type.inner[1])})}};
    case Type::Kind::kFreeTable:
      return {{"type", "object"}};
    case Type::Kind::kTable:
      break;
  }
  Json properties = Json::object();
  for (const Key& key : type.keys)
    (properties[std::string(key.name)] = schema_of(key.type))["description"] = key.help;
  return {{"type", "object"}, {"additionalProperties", false}, {"properties", properties}};
}

const Type* table_within(const Type& type) {
  for (const Type& inner : type.inner) {
    if (const Type* table = table_within(inner)) return table;
  }
  return type.kind == Type::Kind::kTable ? &type : nullptr;
}

// `seen` maps the keys of each table that was listed to its heading, so that a table used twice is listed
// once.
std::string list_keys(const std::string& path, const Type& table, std::map<std::string, std::string>& seen) {
  Table rows{{{"Key"}, {"Value"}, {"Meaning"}}};
  for (const Key& key : table.keys)
    rows.push_back({{std::string(key.name)}, {key.type.describe()}, {std::string(key.help)}});
  const std::string body = markdown_table(rows);
  const auto [known, fresh] = seen.emplace(body, path);
  std::string out = fmt::format("### {}\n\n{}\n", path.empty() ? "Top level" : path,
                                fresh ? body : fmt::format("As in {}.\n", known->second));
  for (const Key& key : table.keys) {
    if (const Type* inner = table_within(key.type))
      out += list_keys(fmt::format("{}{}{}", path, path.empty() ? "" : ".", key.name), *inner, seen);
  }
  return out;
}

Exit schema_command(const SchemaArguments& arguments) {
  std::map<std::string, std::string> seen;
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "cobatch scenario"}};
  schema.update(schema_of(scenario_type()));
  print_result(arguments.markdown ? list_keys("", scenario_type(), seen) : print_json(schema));
  return Exit::kAsExpected;
}

}  // namespace

void add_schema(CommandLine& line) {
  Command command = line.add("schema", "Print a JSON Schema of scenario files, for editors",
                             "  cobatch schema > scenario.schema.json");
  command.flag("--markdown", command.runs(schema_command).markdown, "Print tables of the keys instead");
}

}  // namespace cobatch
