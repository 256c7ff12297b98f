#pragma once

#include <string>
#include <vector>

#include "chardiff/io/bytes/json.hpp"
#include "chardiff/model/mixture.hpp"

namespace chardiff::io {

/// The components in a JSON object with `weights` (K), `means` (K x d) and `covariances` (K x d x d).
inline std::vector<Component> parse_components(const detail::Json& json) {
  const std::vector<double> weights = json["weights"].numbers();
  const detail::Json means = json["means"];
  const detail::Json covariances = json["covariances"];
  require(means.size() == weights.size() && covariances.size() == weights.size(), "there are ",
          weights.size(), " weights, ", means.size(), " means and ", covariances.size(), " covariances");
  std::vector<Component> components;
  for (std::size_t k = 0; k < weights.size(); ++k) {
    const std::vector<double> mean = means.at(k).numbers();
    const detail::Json rows = covariances.at(k);
    require(rows.size() == mean.size(), "covariances[", k, "] has ", rows.size(), " rows, but means[", k,
            "] has ", mean.size(), " coordinates");
    std::vector<double> entries;
    for (std::size_t i = 0; i < mean.size(); ++i) {
      const std::vector<double> row = rows.at(i).numbers();
      require(row.size() == mean.size(), "covariances[", k, "][", i, "] has ", row.size(),
              " entries, expected ", mean.size());
      entries.insert(entries.end(), row.begin(), row.end());
    }
    const auto dimension = static_cast<Index>(mean.size());
    components.push_back({weights[k], Eigen::Map<const Eigen::VectorXd>(mean.data(), dimension),
                          ConstView<double>(entries.data(), dimension, dimension)});
  }
  return components;
}

template <class Scalar>
Mixture<Scalar> read_mixture(const Path& path) {
  return within([&] { return Mixture<Scalar>(parse_components(detail::Json::read(path))); }, path.string());
}

/// A model id that depends on a mixture's numbers, and not on how its file was saved.
inline std::string mixture_id(const std::vector<Component>& components) {
  Fingerprint hash;
  const auto add = [&](double value) { hash.add(text(value + 0.0, ' ')); };
  for (const Component& component : components) {
    add(component.weight);
    std::for_each(component.mean.begin(), component.mean.end(), add);
    std::for_each_n(component.covariance.data(), component.covariance.size(), add);
  }
  return "mixture " + hash.hex();
}

}  // namespace chardiff::io
