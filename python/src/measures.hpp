#pragma once

#include <complex>

#include "bridge.hpp"
#include "chardiff/chf/ecf.hpp"
#include "chardiff/metric/features.hpp"
#include "chardiff/metric/two_sample.hpp"

namespace chardiff::python {

inline ChfValues chf_values(const Array<const std::complex<double>>& column) {
  return Eigen::Map<const ChfValues>(column.data(), static_cast<Index>(column.size()));
}

/// `ecf`, in parts of about a second's work so that Ctrl-C is seen.
template <class Scalar>
ChfValues interruptible_ecf(ConstView<Scalar> x, ConstView<Scalar> u) {
  Ecf<Scalar> estimator(u);
  const Index rows = std::max<Index>(1024, (Index{1} << 34) / (u.rows() * (u.cols() + 16) + 1));
  detail::for_tiles(x.rows(), rows, [&](Index first, Index size) {
    if (first > 0) check_signals();
    estimator.add(x.slice(first, size));
  });
  return estimator.values();
}

template <class Scalar>
void bind_measures(nb::module_& module) {
  using In = const Array<const Scalar>&;
  using Target = const Array<const std::complex<double>>&;
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("ecf", [](In x, In u) {
    return to_numpy(released([&] { return interruptible_ecf(view(x), view(u)); }));
  });
  module.def(
      "chf_distance",
      [](In x, In u, Target target) { return chf_distance(view(x), view(u), chf_values(target)); }, unlocked);
  module.def("chf_distance_gradient", [](In x, In u, Target target) {
    return to_numpy(released([&] { return chf_distance_gradient(view(x), view(u), chf_values(target)); }));
  });
  module.def(
      "sliced_wasserstein",
      [](In a, In b, Index directions, std::uint64_t seed) {
        return sliced_wasserstein(view(a), view(b), directions, seed);
      },
      unlocked);
  module.def("frechet_distance", [](In a, In b) { return frechet_distance(view(a), view(b)); }, unlocked);
  module.def(
      "precision_recall",
      [](In generated, In real, Index neighbours) {
        const PrecisionRecall result = precision_recall(view(generated), view(real), neighbours);
        return std::pair{result.precision, result.recall};
      },
      unlocked);
  module.def(
      "two_sample_test",
      [](In a, In b, Index frequencies, int permutations, std::uint64_t seed) {
        const TwoSampleTest result = two_sample_test(view(a), view(b), {frequencies, permutations, seed});
        return std::tuple{result.distance, result.chance, result.p_value};
      },
      unlocked);
}

}  // namespace chardiff::python
