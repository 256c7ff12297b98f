#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/calibrate/options.hpp"
#include "chardiff/model/wrappers.hpp"

namespace chardiff::detail {

/// The model as a fit calls it: in chunks, under the conditions that were dealt out, with each batch divided
/// among the ranks, and with every call counted and reported. All ranks get all answers, so they do the same
/// arithmetic and reach the same result.
template <class Scalar>
class Meter {
 public:
  Meter(const Model<Scalar>& model, const CalibrateOptions& options, std::vector<Index> dealt)
      : inner_(model), options_(options), dealt_(std::move(dealt)), model_(wrapped()) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() = default;

  [[nodiscard]] const Model<Scalar>& model() const { return model_; }

  /// Names the stage that follows, in which about this many rows will be given to the model.
  void begin(const char* stage, Index rows) {
    stage_ = stage;
    expected_ = std::max<Index>(1, rows);
    done_ = 0;
  }

  /// Over all ranks.
  [[nodiscard]] Index evaluations() const {
    return static_cast<Index>(options_.team.total(static_cast<double>(evaluations_)));
  }

 private:
  using Input = ConstView<Scalar>;

  Model<Scalar> wrapped() {
    const auto denoise = [this](Input x, const Query& query, Estimate<Scalar>& out) {
      in_parts(query, out.clean, [&](Index first, Index size, const Query& part) {
        return inner_.denoise(x.slice(first, size), part);
      });
    };
    if (!inner_.has_pullback()) return Model<Scalar>::wrap(inner_.options(), denoise);
    return Model<Scalar>::wrap(
        inner_.options(), denoise, [this](Input x, const Query& query, Input v, View<Scalar> out) {
          in_parts(query, out, [&](Index first, Index size, const Query& part) {
            // A model with its own product does not read the estimate, so x stands in for it.
            return inner_.pullback(x.slice(first, size), part, x.slice(first, size), v.slice(first, size));
          });
        });
  }

  template <class Call>
  void in_parts(const Query& query, View<Scalar> out, const Call& call) {
    const Team& team = options_.team;
    if (team.size > 1) out.setZero();
    for_tiles(team.share(out.rows()), options_.batch_for(out.cols()), [&](Index from, Index size) {
      if (options_.reporter) {
        const auto share = static_cast<double>(done_ + from * team.size) / static_cast<double>(expected_);
        options_.reporter(stage_, std::min(share, 0.99));
      }
      const Index first = team.first(out.rows()) + from;
      Query part{query, query.first + first, &evaluations_};
      part.dealt = dealt_;
      out.slice(first, size) = within([&] { return call(first, size, part); }, stage_);
    });
    share_rows<Scalar>(out, team);
    done_ += out.rows();
  }

  const Model<Scalar>& inner_;
  const CalibrateOptions& options_;
  std::vector<Index> dealt_;
  Model<Scalar> model_;
  std::string stage_;
  Index expected_ = 1;
  Index done_ = 0;
  Index evaluations_ = 0;
};

}  // namespace chardiff::detail
