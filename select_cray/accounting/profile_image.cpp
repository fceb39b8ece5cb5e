#include "select_cray/accounting/profile_image.hpp"

#include <hdf5.h>

#include <array>
#include <cstddef>
#include <stdexcept>

namespace select_cray {
namespace {

constexpr std::int64_t kFormatVersion = 1;

template <class Code>
Code checked(Code code) {
  if (code < 0) throw std::runtime_error{"the HDF5 library failed"};
  return code;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_{checked(id)} {}
  ~Handle() { H5Idec_ref(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

hid_t text_type(std::size_t size) {
  const hid_t type = checked(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type, size));
  checked(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

void attach(hid_t owner, const char* name, hid_t type, const void* value) {
  const Handle space{H5Screate(H5S_SCALAR)};
  const Handle attribute{H5Acreate2(owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT)};
  checked(H5Awrite(attribute, type, value));
}

void attach_text(hid_t owner, const char* name, const std::string& text) {
  attach(owner, name, Handle{text_type(text.size() + 1)}, text.c_str());
}
void attach_real(hid_t owner, const char* name, double value) {
  attach(owner, name, H5T_NATIVE_DOUBLE, &value);
}
void attach_whole(hid_t owner, const char* name, std::integral auto value) {
  const auto wide = static_cast<std::int64_t>(value);
  attach(owner, name, H5T_NATIVE_INT64, &wide);
}

template <class Item>
void write_dataset(hid_t file, const char* name, hid_t type, const std::vector<hsize_t>& shape,
                   const std::vector<Item>& items, const char* units) {
  const Handle space{H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr)};
  const Handle dataset{H5Dcreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)};
  if (!items.empty()) checked(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, items.data()));
  attach_text(dataset, "units", units);
}

void write_energy(hid_t file, const Attempt& attempt, const std::vector<ProfileRow>& rows) {
  constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
  std::vector<std::uint32_t> nids;
  nids.reserve(attempt.nodes.size());
  for (const auto& node : attempt.nodes) nids.push_back(node.nid);
  std::vector<double> times;
  std::vector<double> energy;
  std::vector<float> power;
  std::vector<float> measured;
  const ProfileRow origin{attempt.start, std::vector<double>(nids.size()),
                          std::vector<double>(nids.size())};
  const ProfileRow* before = &origin;
  for (const auto& row : rows) {
    times.push_back(row.time - attempt.start);
    for (std::size_t node = 0; node < nids.size(); ++node) {
      const double seconds = row.measured[node] - before->measured[node];
      energy.push_back(row.measured[node] > 0 ? row.joules[node] : kUnknown);
      power.push_back(static_cast<float>(
          seconds > 0 ? (row.joules[node] - before->joules[node]) / seconds : kUnknown));
      measured.push_back(static_cast<float>(row.measured[node]));
    }
    before = &row;
  }
  const std::vector<hsize_t> grid{rows.size(), nids.size()};
  write_dataset(file, "nid", H5T_NATIVE_UINT32, {nids.size()}, nids, "ALPS node id");
  write_dataset(file, "time", H5T_NATIVE_DOUBLE, {rows.size()}, times, "s");
  write_dataset(file, "energy", H5T_NATIVE_DOUBLE, grid, energy, "J");
  write_dataset(file, "power", H5T_NATIVE_FLOAT, grid, power, "W");
  write_dataset(file, "measured", H5T_NATIVE_FLOAT, grid, measured, "s");
}

void write_apruns(hid_t file, const std::vector<AprunRecord>& apruns) {
  struct Row {
    std::uint64_t apid;
    std::array<char, 36> command;
    std::uint32_t width;
    std::int64_t first_seen;
    std::int64_t last_seen;
  };
  static_assert(sizeof(Row) == profile_size::kPerAprun);
  std::vector<Row> rows;
  for (const auto& aprun : apruns) {
    auto& row =
        rows.emplace_back(Row{aprun.apid, {}, aprun.width, aprun.first_seen, aprun.last_seen});
    aprun.command.copy(row.command.data(), row.command.size() - 1);
  }
  const Handle type{H5Tcreate(H5T_COMPOUND, sizeof(Row))};
  checked(H5Tinsert(type, "apid", offsetof(Row, apid), H5T_NATIVE_UINT64));
  checked(
      H5Tinsert(type, "command", offsetof(Row, command), Handle{text_type(sizeof(Row::command))}));
  checked(H5Tinsert(type, "width", offsetof(Row, width), H5T_NATIVE_UINT32));
  checked(H5Tinsert(type, "first_seen", offsetof(Row, first_seen), H5T_NATIVE_INT64));
  checked(H5Tinsert(type, "last_seen", offsetof(Row, last_seen), H5T_NATIVE_INT64));
  write_dataset(file, "apruns", type, {rows.size()}, rows,
                "width: PEs; first_seen, last_seen: Unix s");
}

}  // namespace

std::string profile_image(const Attempt& attempt) {
  const auto& profile = attempt.profile.value();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const Handle access{H5Pcreate(H5P_FILE_ACCESS)};
  checked(H5Pset_fapl_core(access, std::size_t{64} << 10, false));
  // HDF5 first tries the name on disk. Nothing can exist under /dev/null.
  const Handle file{H5Fcreate("/dev/null/profile", H5F_ACC_TRUNC, H5P_DEFAULT, access)};

  attach_whole(file, "format_version", kFormatVersion);
  attach_whole(file, "job_id", attempt.job);
  attach_whole(file, "attempt", attempt.number);
  attach_whole(file, "reservation_id", attempt.reservation);
  attach_text(file, "user", attempt.user);
  attach_real(file, "start_time", attempt.start);
  attach_real(file, "end_time", attempt.end);
  attach_whole(file, "apruns_dropped", profile.apruns_dropped);
  write_apruns(file, profile.apruns);
  if (profile.with_energy) {
    attach_real(file, "sample_interval", attempt.interval);
    attach_whole(file, "thinned_by", profile.rows.empty() ? 0 : profile.stride);
    attach_real(file, "unmeasured_node_seconds", attempt.unmeasured());
    if (!profile.rows.empty()) write_energy(file, attempt, profile.rows);
  }

  checked(H5Fflush(file, H5F_SCOPE_GLOBAL));
  std::string image(static_cast<std::size_t>(checked(H5Fget_file_image(file, nullptr, 0))), '\0');
  checked(H5Fget_file_image(file, image.data(), image.size()));
  return image;
}

}  // namespace select_cray
