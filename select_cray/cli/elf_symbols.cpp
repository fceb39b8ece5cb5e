#include "select_cray/cli/elf_symbols.hpp"

#include <elf.h>

#include <cstring>
#include <stdexcept>

#include "basil/transport/files.hpp"

namespace select_cray::cli {
namespace {

// Every read is checked, and throws std::out_of_range past the end.
class ElfFile {
 public:
  explicit ElfFile(std::string_view bytes) : bytes_{bytes} {}

  template <class T>
  [[nodiscard]] T at(std::uint64_t offset) const {
    const auto piece = bytes_.substr(offset, sizeof(T));
    if (piece.size() < sizeof(T)) throw std::out_of_range{"cut off"};
    T value{};
    std::memcpy(&value, piece.data(), piece.size());
    return value;
  }

  [[nodiscard]] std::string_view text_at(std::uint64_t offset) const {
    const auto rest = bytes_.substr(offset);
    return rest.substr(0, rest.find('\0'));
  }

  [[nodiscard]] Elf64_Shdr section(std::uint64_t index) const {
    return at<Elf64_Shdr>(at<Elf64_Ehdr>(0).e_shoff + index * sizeof(Elf64_Shdr));
  }

  [[nodiscard]] std::uint64_t offset_of(const Elf64_Sym& symbol) const {
    const auto home = section(symbol.st_shndx);
    return home.sh_offset + symbol.st_value - home.sh_addr;
  }

 private:
  std::string_view bytes_;
};

PluginIdentity identity_in(const ElfFile& file) {
  PluginIdentity identity;
  for (unsigned index = 0; index < file.at<Elf64_Ehdr>(0).e_shnum; ++index) {
    const auto table = file.section(index);
    if (table.sh_type != SHT_DYNSYM) continue;
    for (std::uint64_t offset = 0; offset < table.sh_size; offset += sizeof(Elf64_Sym)) {
      const auto symbol = file.at<Elf64_Sym>(table.sh_offset + offset);
      if (symbol.st_shndx == SHN_UNDEF) continue;
      const auto name = file.text_at(file.section(table.sh_link).sh_offset + symbol.st_name);
      if (name == "plugin_type") identity.type = file.text_at(file.offset_of(symbol));
      if (name == "plugin_version")
        identity.version = file.at<std::uint32_t>(file.offset_of(symbol));
    }
  }
  return identity;
}

}  // namespace

basil::Result<PluginIdentity> identify_plugin(const std::string& path) {
  const auto bytes = basil::read_file(path, std::size_t{256} << 20);
  if (!bytes) return tl::unexpected{bytes.error()};
  if (!bytes->starts_with(ELFMAG "\2")) return PluginIdentity{};
  try {
    return identity_in(ElfFile{*bytes});
  } catch (const std::out_of_range&) {
    return basil::failure(basil::Error::Kind::Invalid, path + " is damaged");
  }
}

}  // namespace select_cray::cli
