#pragma once

#include <map>
#include <string>
#include <vector>

#include "chardiff/frame/catalogue.hpp"
#include "chardiff/io/bytes/safetensors.hpp"
#include "chardiff/sketch/clusters.hpp"
#include "chardiff/sketch/texture.hpp"

// The parts that sketch files and calibration files have in common. docs/formats.md describes both.
namespace chardiff::detail {

/// A kind of file, and the version of it that is written. A release reads every earlier version.
struct Format {
  std::string name;
  int version;
};

inline Format sketch_format() { return {"chardiff sketch", 2}; }
inline Format calibration_format() { return {"chardiff calibration", 3}; }

namespace records {

template <class Scalar>
class Writer : public TensorWriter {
 public:
  Writer(const Format& format, const Shape& shape, const std::string& condition) {
    set("format", format.name);
    set("version", text(format.version));
    set("condition", condition);
    numbers("shape", shape);
  }

  /// Numbers go in tensors rather than in text, so that they come back exactly.
  template <class Values = std::vector<double>>
  void numbers(const std::string& name, const Values& values) {
    const std::vector<double> all(values.begin(), values.end());
    add(name, ConstView<double>(all.data(), 1, std::ssize(all)));
  }

  /// Refers to a frame from `key`. Each frame is stored once.
  void frame(const std::string& key, const FramePointer<Scalar>& frame) {
    const auto [entry, added] = frames_.try_emplace(frame.get(), text("frame.", frames_.size()));
    set(key + ".frame", entry->second);
    if (!added) return;
    const FrameRecord<Scalar> record = frame->record();
    set(entry->second, record.kind);
    if (record.values.size() > 0) add(entry->second, record.values);
  }

  void clusters(const Clusters<Scalar>& clusters) {
    for (const auto& [name, field] : cluster_fields) add(name, clusters.parts().*field);
  }

  void texture(const std::string& prefix, const std::vector<TextureTables<Scalar>>& sweeps) {
    for (std::size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
      const std::string key = text(prefix, '.', sweep);
      const auto& parts = sweeps[sweep].bins->parts();
      add(key + ".axes", parts.axes);
      add(key + ".centres", parts.centres);
      for (std::size_t bank = 0; bank < parts.ranges.size(); ++bank) {
        add(text(key, ".range.", bank), parts.ranges[bank]);
        add(text(key, ".table.", bank), sweeps[sweep].tables[bank]);
      }
    }
  }

  using ClusterParts = typename Clusters<Scalar>::Parts;
  static constexpr std::pair<const char*, Batch<Scalar> ClusterParts::*> cluster_fields[] = {
      {"clusters.mean", &ClusterParts::mean},          {"clusters.span", &ClusterParts::span},
      {"clusters.outside", &ClusterParts::outside},    {"clusters.weights", &ClusterParts::weights},
      {"clusters.centres", &ClusterParts::centres},    {"clusters.axes", &ClusterParts::axes},
      {"clusters.variances", &ClusterParts::variances}};

 private:
  std::map<const Frame<Scalar>*, std::string> frames_;
};

template <class Scalar>
class Reader : public TensorReader {
 public:
  Reader(const io::Path& path, const Format& format, FrameMaker<Scalar> make)
      : TensorReader(path), make_(std::move(make)) {
    require(metadata().contains("format") && get("format").starts_with("chardiff "), "not a ", format.name,
            " file");
    require(get("format") == format.name, "this is a ", get("format"), ", not a ", format.name);
    while (version_ <= format.version && get("version") != text(version_)) ++version_;
    require(version_ <= format.version, "its format version is ", get("version"),
            ", but this release reads up to ", format.version, "; upgrade chardiff");
    verify();  // After the version, because a later one may be summed in another way.
    for (const double side : numbers("shape")) shape_.push_back(whole(side, "a side of the shape"));
    dimension_ = shape_.dimension();
  }

  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// The metadata whose keys begin with a prefix, by the rest of their keys.
  [[nodiscard]] std::map<std::string, std::string> metadata_under(const std::string& prefix) const {
    std::map<std::string, std::string> found;
    for (const auto& [key, value] : metadata()) {
      if (key.starts_with(prefix)) found[key.substr(prefix.size())] = value;
    }
    return found;
  }

  std::vector<double> numbers(const std::string& name, Index count = -1, bool finite = true) {
    const Batch<double> values = matrix<double>(name, 1, count, finite);
    return {values.data(), values.data() + values.size()};
  }

  std::vector<Index> wholes(const std::string& name, Index count = -1) {
    std::vector<Index> all;
    for (const double value : numbers(name, count)) all.push_back(whole(value, name.c_str()));
    return all;
  }

  static Index whole(double value, const char* what) {
    require(value >= 0 && value < 0x1p53 && value == std::floor(value), what, " cannot be ", value);
    return static_cast<Index>(value);
  }

  /// The frame that `key` refers to, whose tensor there has this many columns.
  FramePointer<Scalar> frame(const std::string& key, Index slices) {
    // Frames allocate by the shape alone, so a small file must not be able to claim a large one.
    require(dimension_ <= static_cast<Index>(size()), "the file is too small for samples of shape ", shape_);
    const std::string& name = get(key + ".frame");
    FramePointer<Scalar>& frame = frames_[name];
    if (!frame) frame = make_({get(name), has(name) ? matrix<Scalar>(name) : Batch<Scalar>()}, shape_);
    require(frame->dimension() == dimension_ && frame->slices() == slices, name, " does not fit ", key,
            " and the shape ", shape_);
    return frame;
  }

  Clusters<Scalar> clusters() {
    typename Clusters<Scalar>::Parts parts;
    for (const auto& [name, field] : Writer<Scalar>::cluster_fields) parts.*field = matrix<Scalar>(name);
    require_size(parts.span, parts.span.rows(), dimension_, "the clusters' span");
    return Clusters<Scalar>(std::move(parts));
  }

  std::vector<TextureTables<Scalar>> texture(const std::string& prefix) {
    std::vector<TextureTables<Scalar>> sweeps;
    for (std::string key; has((key = text(prefix, '.', sweeps.size())) + ".axes");)
      sweeps.push_back(sweep(key));
    return sweeps;
  }

 private:
  TextureTables<Scalar> sweep(const std::string& key) {
    const std::optional<Layout> layout = Layout::of(shape_);
    if (!layout) fail("samples of shape ", shape_, " have no texture");
    typename TextureBins<Scalar>::Parts parts{matrix<Scalar>(key + ".axes", -1, dimension_),
                                              matrix<Scalar>(key + ".centres")};
    TextureTables<Scalar> texture;
    for (std::size_t bank = 0; bank < TextureBins<Scalar>::patches.size(); ++bank) {
      parts.ranges.push_back(matrix<Scalar>(text(key, ".range.", bank)));
      texture.tables.push_back(matrix<Scalar>(text(key, ".table.", bank),
                                              parts.centres.rows() * parts.ranges.back().rows(),
                                              TextureBins<Scalar>::bins));
    }
    texture.bins = std::make_shared<const TextureBins<Scalar>>(*layout, std::move(parts));
    return texture;
  }

  FrameMaker<Scalar> make_;
  int version_ = 1;
  Shape shape_;
  Index dimension_ = 0;
  std::map<std::string, FramePointer<Scalar>> frames_;
};

}  // namespace records
}  // namespace chardiff::detail
