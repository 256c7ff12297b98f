#pragma once

#include <algorithm>
#include <vector>

namespace chardiff {

/// A weighted sum of batches that do not exist yet. Solvers are written in these, with weights in double;
/// a Stepper later computes each sum in one pass over memory.
struct Sum {
  struct Term {
    int value;  ///< Which batch.
    double weight;
  };
  std::vector<Term> terms{};

  static Sum of(int value) { return {{{value, 1}}}; }

  Sum& operator+=(const Sum& other) {
    for (const Term& term : other.terms) {
      const auto same =
          std::ranges::find_if(terms, [&](const Term& mine) { return mine.value == term.value; });
      if (same == terms.end()) {
        terms.push_back(term);
      } else {
        same->weight += term.weight;
      }
    }
    return *this;
  }

  friend Sum operator*(double factor, Sum sum) {
    for (Term& term : sum.terms) term.weight *= factor;
    return sum;
  }
  friend Sum operator/(const Sum& sum, double divisor) { return (1 / divisor) * sum; }
  friend Sum operator+(Sum left, const Sum& right) { return left += right; }
  friend Sum operator-(Sum left, const Sum& right) { return left += -1 * right; }
};

}  // namespace chardiff
