#pragma once

#include "chardiff/io/npy.hpp"
#include "chardiff/io/records.hpp"
#include "chardiff/sketch/sketch.hpp"

namespace chardiff::io {

/// The samples of a .npy file, read as they are needed.
template <class Scalar>
Source<Scalar> npy_source(const Path& path) {
  const auto reader = std::make_shared<NpyReader>(path);
  return {reader->count(), reader->shape(),
          [reader](Index first, Index rows) { return reader->read<Scalar>(first, rows); }};
}

/// Writes a sketch as a safetensors file, and commits it.
template <class Scalar>
void write_sketch(OutputFile& file, const Sketch<Scalar>& sketch) {
  records::Writer<Scalar> out(sketch_format(), sketch.shape, sketch.condition);
  out.numbers("count", {static_cast<double>(sketch.count)});
  for (std::size_t i = 0; i < sketch.slices.size(); ++i) {
    const SliceSketch<Scalar>& slices = sketch.slices[i];
    const std::string key = text("slices.", i);
    out.frame(key, slices.frame);
    out.numbers(key + ".mean", slices.mean);
    out.numbers(key + ".variance", slices.variance);
    out.numbers(key + ".excess_kurtosis", slices.excess_kurtosis);
    out.add(key + ".chf", slices.chf);
  }
  out.clusters(sketch.clusters);
  out.texture("texture", sketch.texture);
  out.add("validation.frequencies", sketch.frequencies);
  out.add("validation.chf",
          ConstView<double>(reinterpret_cast<const double*>(sketch.chf.data()), sketch.chf.size(), 2));
  out.add("validation.held_out", sketch.held_out);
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
    records::Reader<Scalar> in(path, sketch_format(), make);
    const Index dimension = in.shape().dimension();
    Sketch<Scalar> sketch{in.shape(),
                          in.get("condition"),
                          in.whole(in.numbers("count", 1)[0], "the count"),
                          {},
                          in.clusters(),
                          in.texture("texture"),
                          in.template matrix<Scalar>("validation.frequencies", -1, dimension),
                          {},
                          in.template matrix<Scalar>("validation.held_out", -1, dimension)};
    const Batch<double> chf = in.template matrix<double>("validation.chf", sketch.frequencies.rows(), 2);
    sketch.chf =
        Eigen::Map<const ChfValues>(reinterpret_cast<const std::complex<double>*>(chf.data()), chf.rows());
    for (std::string key; in.has((key = text("slices.", sketch.slices.size())) + ".chf");) {
      Batch<float> table = in.template matrix<float>(key + ".chf", 2 * SliceSketch<Scalar>::radii);
      const Index slices = table.cols();
      const auto row = [&](const char* name) -> detail::Row {
        return in.template matrix<double>(key + name, 1, slices);
      };
      sketch.slices.push_back(
          {in.frame(key, slices), row(".mean"), row(".variance"), row(".excess_kurtosis"), std::move(table)});
      require(sketch.slices.back().variance.minCoeff() >= 0, key, " has a negative variance");
    }
    require(!sketch.slices.empty() && sketch.count > 0 && sketch.held_out.rows() >= 2, "the sketch is empty");
    for (const auto& sweep : sketch.texture) {
      for (const auto& counts : sweep.tables)
        require(counts.minCoeff() >= 0, "the texture has a negative count");
    }
    return sketch;
  };
  return within(read, path.string());
}

}  // namespace chardiff::io
