#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/calibrate/options.hpp"

namespace chardiff::detail {

/// The model as calibration calls it: in chunks, under the conditions that were dealt out, with each batch
/// divided among the ranks, and with every call counted and reported. All ranks get all answers, so they do
/// the same arithmetic and reach the same result.
template <class Scalar>
class Meter {
 public:
  /// About `expected` rows will be given to the model.
  Meter(const Model<Scalar>& model, const CalibrateOptions& options, Index expected)
      : inner_(model), options_(options), model_(wrapped()), expected_(std::max<Index>(1, expected)) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() = default;

  [[nodiscard]] const Model<Scalar>& model() const { return model_; }

  /// From now on sample k is under condition `dealt[k]`, if the model declares conditions.
  void deal(std::vector<Index> dealt) { dealt_ = std::move(dealt); }

  void begin(const char* stage) { stage_ = stage; }

  /// Reports the progress, which lets the caller stop the job.
  void tick() const {
    if (options_.reporter)
      options_.reporter(stage_, std::min(static_cast<double>(done_) / static_cast<double>(expected_), 0.99));
  }

  /// Over all ranks.
  [[nodiscard]] Index evaluations() const {
    return static_cast<Index>(options_.team.total(static_cast<double>(evaluations_)));
  }

 private:
  using Input = ConstView<Scalar>;

  Model<Scalar> wrapped() {
    const auto denoise = [this](Input x, const Query& query, Estimate<Scalar>& out) {
      // The other ranks must know which fields there are, even if they get no rows.
      out.unclipped.resize(inner_.options().clipped_to ? x.rows() : 0, x.cols());
      out.variance.resize(inner_.options().learned_variance ? x.rows() : 0, x.cols());
      Estimate<Scalar> own;
      in_parts(
          query, {out.clean, out.unclipped, out.variance}, [&](Index first, Index size, const Query& part) {
            inner_.denoise(x.slice(first, size), part, own);
            for (const auto field :
                 {&Estimate<Scalar>::clean, &Estimate<Scalar>::unclipped, &Estimate<Scalar>::variance}) {
              if ((out.*field).rows() > 0)
                (out.*field).middleRows(first, size) = (own.*field).rows() == size ? own.*field : own.clean;
            }
          });
    };
    if (!inner_.has_pullback()) return inner_.wrapped(inner_.options(), denoise);
    return inner_.wrapped(
        inner_.options(), denoise, [this](Input x, const Query& query, Input v, View<Scalar> out) {
          in_parts(query, {out}, [&](Index first, Index size, const Query& part) {
            // A model with its own product does not read the estimate, so x stands in for it.
            out.slice(first, size) =
                inner_.pullback(x.slice(first, size), part, x.slice(first, size), v.slice(first, size));
          });
        });
  }

  template <class Call>
  void in_parts(const Query& query, std::initializer_list<View<Scalar>> outputs, const Call& call) {
    const Team& team = options_.team;
    const Index rows = outputs.begin()->rows();
    const Index before = done_;
    for (View<Scalar> output : outputs) {
      if (team.size > 1) output.setZero();
    }
    for_tiles(team.share(rows), options_.batch_for(inner_.dimension()), [&](Index from, Index size) {
      done_ = before + from * team.size;
      tick();
      const Index first = team.first(rows) + from;
      Query part{query, query.first + first, &evaluations_};
      part.dealt = dealt_;
      within([&] { call(first, size, part); }, stage_);
    });
    for (const View<Scalar>& output : outputs) share_rows<Scalar>(output, team);
    done_ = before + rows;
  }

  const Model<Scalar>& inner_;
  const CalibrateOptions& options_;
  Model<Scalar> model_;
  std::vector<Index> dealt_;
  std::string stage_;
  Index expected_;
  Index done_ = 0;
  Index evaluations_ = 0;
};

}  // namespace chardiff::detail
