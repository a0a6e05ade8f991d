// Writes and reads the columns of a Batch call's plain operations and results.
#pragma once

#include <numeric>
#include <string_view>

#include "chord/v1/kv.pb.h"

namespace chord {

// In the initial metadata of a node that takes them.
inline constexpr char kPlainMetadata[] = "chord-plain";

inline void AddGet(v1::PlainOperations& gets, uint64_t id, std::string_view key) {
  gets.add_ids(id);
  gets.add_key_sizes(key.size());
  gets.mutable_data()->append(key);
}

inline void AddPut(v1::PlainOperations& puts, uint64_t id, std::string_view key,
                   std::string_view value) {
  AddGet(puts, id, key);
  puts.add_value_sizes(value.size());
  puts.mutable_data()->append(value);
}

inline void AddResult(v1::PlainResults& results, uint64_t id, uint64_t revision,
                      std::string_view value) {
  results.add_ids(id);
  results.add_revisions(revision);
  results.add_value_sizes(value.size());
  results.mutable_values()->append(value);
}

inline uint64_t SumOf(const google::protobuf::RepeatedField<uint32_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), uint64_t{0});
}

// Calls `visit(id, key, value)` for each. If the columns don't agree, it only returns false.
template <typename Visit>
bool ForEachOperation(const v1::PlainOperations& plain, bool with_values, Visit visit) {
  const int count = plain.ids_size();
  if (plain.key_sizes_size() != count || plain.value_sizes_size() != (with_values ? count : 0) ||
      SumOf(plain.key_sizes()) + SumOf(plain.value_sizes()) != plain.data().size()) {
    return false;
  }
  const char* next = plain.data().data();
  for (int i = 0; i < count; ++i) {
    const std::string_view key(next, plain.key_sizes(i));
    const std::string_view value(key.end(), with_values ? plain.value_sizes(i) : 0);
    next = value.end();
    visit(plain.ids(i), key, value);
  }
  return true;
}

// Likewise, with `visit(id, revision, value)`.
template <typename Visit>
bool ForEachResult(const v1::PlainResults& plain, Visit visit) {
  const int count = plain.ids_size();
  if (plain.revisions_size() != count || plain.value_sizes_size() != count ||
      SumOf(plain.value_sizes()) != plain.values().size()) {
    return false;
  }
  const char* next = plain.values().data();
  for (int i = 0; i < count; ++i) {
    const std::string_view value(next, plain.value_sizes(i));
    next = value.end();
    visit(plain.ids(i), plain.revisions(i), value);
  }
  return true;
}

}  // namespace chord
