#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "chardiff/condition/classifier_free.hpp"
#include "chardiff/onnx/unet.hpp"

namespace chardiff::onnx {

namespace detail {

inline std::string names(const Feeds& feeds) {
  std::string all;
  for (const auto& entry : feeds) all += (all.empty() ? "" : ", ") + entry.second.name();
  return all;
}

/// Records how many conditions the inputs with several rows make.
inline ModelOptions with_mix(ModelOptions options, const std::vector<Feeds>& branches) {
  Index longest = 0;
  Index limit = std::numeric_limits<Index>::max();
  for (const auto& [name, feed] : branches | std::views::join) {
    if (feed.rows() == 1) continue;
    longest = std::max(longest, feed.rows());
    if (!feed.cycles()) limit = std::min(limit, feed.rows());
  }
  options.conditions = std::min(longest, limit);
  return options;
}

}  // namespace detail

/// A diffusion network from an ONNX file, with a value for each input besides the sample and the timestep.
/// The models that it gives share one copy of the weights, and may outlive it.
class Graph {
 public:
  /// `options` says what it predicts and on which schedule. The rest is filled in: the shape (unless the
  /// graph leaves it open), the kind of timestep, the file's hash as its id, and the inputs as its condition.
  /// Without a shape, any axes that the graph leaves open are taken from `usual`.
  Graph(const io::Path& path, ModelOptions options, const std::vector<Input>& inputs = {},
        const Shape& usual = {})
      : options_(std::move(options)) {
    within(
        [&] {
          unet_ = std::make_shared<const detail::Unet>(path, options_.shape, usual, inputs);
          feeds_ = unet_->feeds(inputs);
          unet_->require_complete(feeds_);
          if (options_.id.empty()) options_.id = detail::file_id(path);
        },
        path.string());
    options_.shape = unet_->shape();
    options_.integer_time = unet_->integer_time();
    options_.learned_variance = options_.learned_variance || unet_->learned_variance();
    if (options_.condition.empty()) options_.condition = detail::names(feeds_);
  }

  template <class Scalar>
  [[nodiscard]] Model<Scalar> model() const {
    return fed<Scalar>({feeds_}, options_);
  }

  /// For `classifier_free`. `unconditional` holds the inputs that differ without the condition: the null
  /// label, or the embedding of an empty or negative prompt.
  template <class Scalar>
  [[nodiscard]] Branches<Scalar> branches(const std::vector<Input>& unconditional) const {
    require(!unconditional.empty(), "classifier-free guidance needs the unconditional value of an input");
    detail::Feeds without = unet_->feeds(unconditional);
    const ModelOptions paired = chardiff::detail::conditioned(options_, "against " + detail::names(without));
    without.insert(feeds_.begin(), feeds_.end());
    for (const auto& [name, feed] : feeds_) feed.require_pairs_with(without.at(name));
    return {model<Scalar>(), fed<Scalar>({without, feeds_}, paired)};
  }

  /// The number of samples that an input has values for: 1 if it was saved without a batch axis.
  [[nodiscard]] Index rows(const Input& input) const { return unet_->feeds({input}).at(input.name).rows(); }

 private:
  template <class Scalar>
  [[nodiscard]] Model<Scalar> fed(std::vector<detail::Feeds> feeds, const ModelOptions& options) const {
    const ModelOptions described = detail::with_mix(options, feeds);
    return {
        [unet = unet_, feeds = std::move(feeds)](ConstView<Scalar> x, const Query& query, View<Scalar> out) {
          unet->predict(x, query, feeds, out);
        },
        described};
  }

  std::shared_ptr<const detail::Unet> unet_;
  detail::Feeds feeds_;
  ModelOptions options_;
};

}  // namespace chardiff::onnx
