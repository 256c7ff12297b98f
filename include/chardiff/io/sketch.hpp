#pragma once

#include "chardiff/io/formats/records.hpp"
#include "chardiff/io/npy.hpp"
#include "chardiff/sketch/sketch.hpp"

namespace chardiff::io {

/// The samples of a .npy file, read as they are needed.
template <class Scalar>
Source<Scalar> npy_source(const Path& path) {
  const auto reader = std::make_shared<NpyReader>(path);
  return {reader->count(), reader->shape(),
          [reader](Index first, Index rows) { return reader->read<Scalar>(first, rows); }};
}

}  // namespace chardiff::io

namespace chardiff::detail::records {

/// Version 1 has rows of the data in place of a profile. One is made from them, and they are not kept.
template <class Scalar>
Profile<Scalar> read_profile(Reader<Scalar>& in) {
  if (in.version() == 1) {
    const Batch<Scalar> rows = in.template matrix<Scalar>("validation.held_out", -1, in.shape().dimension());
    require(rows.rows() >= 2, "the sketch is empty");
    return chardiff::detail::profile_of<Scalar>(in.shape(), rows);
  }
  const std::vector<double> summary = in.numbers("profile.summary", 4);
  const Index length = PatchGrid<Scalar>(profile_volume(in.shape())).length();
  Profile<Scalar> profile{in.template matrix<Scalar>("profile.frequencies", -1, length),
                          summary[1],
                          {summary[2], summary[3]},
                          in.whole(summary[0], "the profile's count")};
  const Batch<double> chf = in.template matrix<double>("profile.chf", profile.frequencies.rows(), 2);
  profile.chf =
      Eigen::Map<const ChfValues>(reinterpret_cast<const std::complex<double>*>(chf.data()), chf.rows());
  profile.quantiles = in.template matrix<double>("profile.quantiles", -1, Profile<Scalar>::directions);
  require(profile.count > 0 && profile.scatter >= 0 && chf.rows() > 0 && profile.quantiles.rows() >= 2,
          "the sketch's profile is empty");
  return profile;
}

}  // namespace chardiff::detail::records

namespace chardiff::io {

/// Writes a sketch as a safetensors file, and commits it.
template <class Scalar>
void write_sketch(OutputFile& file, const Sketch<Scalar>& sketch) {
  detail::records::Writer<Scalar> out(detail::sketch_format(), sketch.shape, sketch.condition);
  out.numbers("count", {static_cast<double>(sketch.count)});
  for (std::size_t i = 0; i < sketch.slices.size(); ++i) {
    const detail::SliceSketch<Scalar>& slices = sketch.slices[i];
    const std::string key = text("slices.", i);
    out.frame(key, slices.frame);
    out.numbers(key + ".mean", slices.mean);
    out.numbers(key + ".variance", slices.variance);
    out.numbers(key + ".excess_kurtosis", slices.excess_kurtosis);
    out.add(key + ".chf", slices.chf);
  }
  out.clusters(sketch.clusters);
  out.texture("texture", sketch.texture);
  const detail::Profile<Scalar>& profile = sketch.profile;
  out.add("profile.frequencies", profile.frequencies);
  out.add("profile.chf",
          ConstView<double>(reinterpret_cast<const double*>(profile.chf.data()), profile.chf.size(), 2));
  out.add("profile.quantiles", profile.quantiles);
  out.numbers("profile.summary",
              {static_cast<double>(profile.count), profile.scatter, profile.range[0], profile.range[1]});
  out.write(file);
  file.commit();
}

template <class Scalar>
void write_sketch(const Path& path, const Sketch<Scalar>& sketch) {
  OutputFile file(path);
  write_sketch(file, sketch);
}

/// Reads a sketch that was written in either precision.
template <class Scalar>
Sketch<Scalar> read_sketch(const Path& path, const FrameMaker<Scalar>& make = make_frame<Scalar>) {
  const auto read = [&] {
    detail::records::Reader<Scalar> in(path, detail::sketch_format(), make);
    Sketch<Scalar> sketch{in.shape(),
                          in.get("condition"),
                          in.whole(in.numbers("count", 1)[0], "the count"),
                          {},
                          in.clusters(),
                          in.texture("texture"),
                          detail::records::read_profile(in)};
    for (std::string key; in.has((key = text("slices.", sketch.slices.size())) + ".chf");) {
      Batch<float> table = in.template matrix<float>(key + ".chf", 2 * detail::SliceSketch<Scalar>::radii);
      const Index slices = table.cols();
      const auto row = [&](const char* name) -> detail::Row {
        return in.template matrix<double>(key + name, 1, slices);
      };
      sketch.slices.push_back(
          {in.frame(key, slices), row(".mean"), row(".variance"), row(".excess_kurtosis"), std::move(table)});
      require(sketch.slices.back().variance.minCoeff() >= 0, key, " has a negative variance");
    }
    require(!sketch.slices.empty() && sketch.count > 0, "the sketch is empty");
    for (const auto& sweep : sketch.texture) {
      for (const auto& counts : sweep.tables)
        require(counts.minCoeff() >= 0, "the texture has a negative count");
    }
    return sketch;
  };
  return within(read, path.string());
}

}  // namespace chardiff::io
