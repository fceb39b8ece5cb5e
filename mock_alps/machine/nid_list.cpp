#include "mock_alps/machine/nid_list.hpp"

namespace mock_alps {

std::optional<std::vector<Nid>> read_nid_list(std::string_view text) {
  constexpr std::uint64_t kMost = 1'000'000;
  std::vector<Nid> nids;
  for (const auto& range : fields_of(text, ',')) {
    const auto ends = fields_of(range, '-');
    const auto first = to_number<Nid>(ends.front());
    const auto last = to_number<Nid>(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last) return std::nullopt;
    if (nids.size() + (*last - *first) >= kMost) return std::nullopt;
    for (Nid offset = 0; offset <= *last - *first; ++offset) nids.push_back(*first + offset);
  }
  return nids;
}

std::string write_nid_list(const std::vector<Nid>& nids) {
  std::string text;
  for (std::size_t at = 0; at < nids.size(); ++at) {
    const bool continues = at > 0 && nids[at] > 0 && nids[at - 1] == nids[at] - 1;
    const bool is_continued =
        at + 1 < nids.size() && nids[at + 1] > 0 && nids[at + 1] - 1 == nids[at];
    if (continues && is_continued) continue;
    if (at > 0) text += continues ? '-' : ',';
    text += std::to_string(nids[at]);
  }
  return text;
}

}  // namespace mock_alps
