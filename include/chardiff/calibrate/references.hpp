#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "chardiff/calibrate/signature.hpp"
#include "chardiff/calibrate/survey.hpp"

namespace chardiff::detail {

/// Beyond this a long run has nothing to teach a solver.
inline constexpr int max_fitted_steps = 32;

/// The first stage of calibration: what candidates are fitted to and judged against. The target is a sketch
/// if there is one, and otherwise each sample's own long run.
template <class Scalar>
class References {
 public:
  using Array = typename Memory<Scalar>::Array;

  /// Samples of the model from long runs, whose indices begin at `first`.
  struct Piece {
    Index first;
    Array rows;
  };

  Meter<Scalar> meter;
  const Model<Scalar>& model = meter.model();
  const CalibrateOptions& options;
  const Sketch<Scalar>* sketch;  ///< The data's, one of the model's own samples, or null.
  Index batch = 0;               ///< With a sketch, the size of the batch that maps are fitted to.
  Index conditions = 0;          ///< See `count_conditions`.
  double spread = 0;             ///< Roughly.
  double miss = 0;               ///< The sliced W2 by which the model's samples miss the data, beyond doubt.

  /// Looks at the model, at little cost.
  References(const Model<Scalar>& given, const RunOutline& outline, const Sketch<Scalar>* data,
             const CalibrateOptions& settings)
      : meter(given, settings),
        options(settings),
        sketch(data),
        long_steps_(std::max(
            tuning::long_steps,
            static_cast<int>(tuning::long_per_step * std::min(outline.steps, max_fitted_steps) + 1e-6))) {
    const Index dimension = model.dimension();
    const bool named = sketch || outline.solver;
    // Maps can hold short vectors to thin modes, and the many samples that they need are cheap.
    const bool brief = !outline.part_way && model.options().shape.size() == 1 &&
                       dimension <= BandLayout::max_axes &&
                       (options.count == 0 || options.count >= min_projection_batch);
    const Index rows = named || brief ? options.count_for(dimension) : 0;
    runs_ = options.long_runs_for(dimension, long_steps_, named);
    // Without data, maps would only pull every prompt towards the mix of those that they saw.
    const bool needs_maps = sketch || (outline.solver && !(options.replace && options.validate));
    const Index declared = model.options().conditions;
    meter.deal(needs_maps ? spread_conditions(declared)
                          : deal_conditions(declared, fitting(), held_out(), seed()));
    rough_ = glimpse(meter, needs_maps ? rows : runs_, seed());
    spread = spread_of<Scalar>(rough_);
    conditions = count_conditions<Scalar>(model, rough_, needs_maps ? rows : runs_);
    if (conditions == 0 && rows > runs_ && !needs_maps)
      conditions = count_conditions<Scalar>(model, rough_, rows);
    if (!needs_maps && (conditions > 0 || rows == 0)) return;
    batch = rows;
    long_steps_ += long_steps_ / 3;  // Thousands of samples show an error that a few hundred pairs do not.
    runs_ = options.long_runs_for(dimension, long_steps_, true);
  }

  /// Makes the long runs that a judge needs. Fails if they are nothing like the data.
  void gather() {
    if (batch == 0) {
      const Runs last{std::max<Index>(0, runs_ - 128), std::min<Index>(runs_, 128)};
      pieces_ = {{last.first, std::make_shared<const Batch<Scalar>>(study().long_runs.samples(last))}};
    } else if (sketch) {
      draw(std::min(batch, std::clamp<Index>((Index{1} << 18) / model.dimension(), runs_, 16384)));
      compare_with_data();
    } else {
      draw(2 * batch);
      sketch = &own_sketch_.emplace(make_sketch(samples(2 * batch), model.options().shape,
                                                {.condition = model.options().condition,
                                                 .seed = options.seed,
                                                 .reporter = options.reporter,
                                                 .independent = true}));
      pieces_.resize(divide_up(std::ssize(pieces_), 8));
    }
  }

  /// What a set of samples is compared with. A sketch that is smaller than the model's own long runs, and
  /// cannot be told from them, says less than they do.
  [[nodiscard]] const Profile<Scalar>& target() const { return stand_in_ ? *stand_in_ : sketch->profile; }

  [[nodiscard]] bool has_data() const { return sketch != nullptr && !own_sketch_; }
  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  [[nodiscard]] Sampler long_run() const { return long_sampler(model.options(), long_steps_, spread); }

  /// At most this many of the model's samples.
  [[nodiscard]] Batch<Scalar> samples(Index most) const {
    Index total = 0;
    for (const Piece& piece : pieces_) total += piece.rows->rows();
    Batch<Scalar> all(std::min(most, total), model.dimension());
    Index filled = 0;
    for (const Piece& piece : pieces_) {
      const Index size = std::min(piece.rows->rows(), all.rows() - filled);
      all.middleRows(filled, size) = piece.rows->topRows(size);
      filled += size;
    }
    return all;
  }

  /// Makes the short runs of the study start as this outline's do.
  void aim(const RunOutline& outline) {
    if (outline.part_way) (void)study();
    if (study_) study_->part_way = outline.part_way;
  }

  /// The long runs with all their states. They are made when first asked for.
  const Study<Scalar>& study() {
    if (study_) return *study_;
    const Volume volume = volume_of<Scalar>(model.options().shape, rough_);
    const VolumeTransform<Scalar> possible(volume, {});  // Refuses now what cannot be transformed.
    const bool few_conditions = conditions > 0 && conditions < tuning::many_conditions;
    const Batch<Scalar> coarse =
        few_conditions ? Batch<Scalar>() : rough_samples(meter, fitting(), spread, seed());
    meter.begin("long runs", runs_ * long_steps_);
    long_runs_.emplace(
        long_run(), Noise{seed(), Purpose::calibration}.batch<Scalar>(runs_, model.dimension()),
        [&](ConstView<Scalar> x, const Level& level, int step) {
          const std::string name = text(run_name(), " step ", step);
          const auto ask = [&] { return model.denoise(x, level); };
          // The first answers show whether every run is still under the same condition.
          return step == 0 ? meter.confirmed(name, ask(), spread) : meter.kept(name, runs_, ask);
        });
    return study_.emplace(model, *long_runs_, fitting(), held_out(), volume, coarse, seed());
  }

  /// Nothing if the model has an id, or conditions that its answers depend on.
  [[nodiscard]] std::optional<Signature> signature() const {
    if (!model.options().id.empty() || conditions > 0) return std::nullopt;
    return Signature::of(model, karras_grid(model.options(), spread, 1, 1, 0).levels[0],
                         column_means<Scalar>(rough_).mean());
  }

 private:
  [[nodiscard]] std::uint64_t seed() const { return stage_seed(options, Stage::long_runs); }
  [[nodiscard]] Runs held_out() const {
    return {runs_ - std::max<Index>(3, runs_ / 5), std::max<Index>(3, runs_ / 5)};
  }
  /// What decides the long runs' levels, for the names under which they are kept.
  [[nodiscard]] std::string run_name() const {
    return text(long_steps_, " steps around ", std::hexfloat, spread);
  }
  [[nodiscard]] Runs fitting() const { return {0, held_out().first}; }

  /// Draws about this many samples, from all over the batch's indices, as its conditions may be sorted.
  void draw(Index count) {
    const Sampler sampler = long_run();
    const Index round = std::min(count, batch);
    const Index parts =
        std::min(round, std::max<Index>(conditions > 0 ? 16 : 4, round * model.dimension() >> 18));
    meter.begin("long runs", count * long_steps_);
    for (Index k = 0; k < parts * (count / round); ++k) {
      const Index first = k % parts * batch / parts;
      const Index size = round == batch ? (k % parts + 1) * batch / parts - first : round / parts;
      const std::uint64_t from = stage_seed(options, Stage::samples) + k / parts;
      pieces_.push_back(
          {first, meter.kept(text(run_name(), " samples ", from, ' ', first), size, [&] {
             return sample(model, sampler, {.count = size, .seed = from, .first = first}).samples;
           })});
    }
  }

  /// A mode with this share of the samples may be missing from the sketch by chance.
  [[nodiscard]] double unseen_share() const {
    return std::min(0.25, tuning::doubt / static_cast<double>(sketch->profile.count));
  }

  /// The mean square error of `denoise(noisy, level)`, over the variance of the noise, on all but the unseen
  /// share of these samples.
  template <class Denoise>
  [[nodiscard]] double denoising_error(const Batch<Scalar>& x, double share, const Denoise& denoise) const {
    const Level level = karras_grid(model.options(), sketch->profile.spread(), 1, share, 0).levels[0];
    const Batch<Scalar> noisy = x + static_cast<Scalar>(level.ratio()) *
                                        Noise{seed(), Purpose::choice}.batch<Scalar>(x.rows(), x.cols());
    Eigen::ArrayXd errors = (denoise(noisy, level) - x).rowwise().squaredNorm().template cast<double>();
    std::sort(errors.begin(), errors.end());
    const auto kept = static_cast<Index>(std::ceil((1 - unseen_share()) * static_cast<double>(x.rows())));
    return errors.head(kept).mean() / static_cast<double>(x.cols()) / std::pow(level.ratio(), 2);
  }

  /// Whether samples that are far from the data as a set still have some tie to it. Guidance, or modes of the
  /// wrong weights, leave each sample on the data. A network that is merely weak does not, but it can denoise
  /// the data.
  [[nodiscard]] bool related_to_data(const Batch<Scalar>& x) const {
    Batch<Scalar> data = Noise{seed(), Purpose::choice, 1}.batch<Scalar>(x.rows(), x.cols());
    sketch->clusters.draw(data, {});
    const auto by_clusters = [&](const Batch<Scalar>& noisy, const Level& level) {
      return sketch->clusters.denoise(noisy, level.ratio());
    };
    const auto by_model = [&](const Batch<Scalar>& noisy, const Level& level) {
      return model.denoise(Batch<Scalar>(static_cast<Scalar>(level.alpha) * noisy), level);
    };
    return denoising_error(x, tuning::foreign, by_clusters) -
                   denoising_error(data, tuning::foreign, by_clusters) <
               tuning::denoising_slack ||
           denoising_error(data, 2 * tuning::foreign, by_model) < 1 - tuning::denoising_slack;
  }

  void compare_with_data() {
    const Profile<Scalar>& data = sketch->profile;
    const Batch<Scalar> x = samples(batch);
    const Profile<Scalar> own = profile_like(data, sketch->shape, x);
    const Profile<Scalar>& narrower = own.spread() < data.spread() ? own : data;
    // A small sketch may lack a rare mode, and then knows too little of its own error.
    const double chance =
        own.w2_chance(own.count) + std::max(data.w2_chance(data.count), own.w2_chance(data.count));
    miss = std::sqrt(std::max(0.0, own.squared_w2(data) - tuning::doubt * chance));
    const double times_chance =
        std::max(own.squared_w2(data) / chance, own.chf_distance(data) / data.chf_chance(own.count));
    if (own.count > data.count && times_chance < 2 * tuning::doubt) stand_in_ = own;
    // A run does not resolve what is finer than its last level.
    const double share =
        (miss - long_run().grid.levels.end()[-2].ratio()) /
        (narrower.spread() + 1e-3 * std::max(std::abs(data.range[0]), std::abs(data.range[1])) +
         1e-6);  // Constant data has rounding alone.
    if (!options.validate || !(share > tuning::foreign)) return;
    const auto [low, high] = value_range<Scalar>(x);
    const auto outer = value_range<Scalar>(x, -unseen_share());
    const auto inner = value_range<Scalar>(x, unseen_share());
    const double overhang = std::max({outer[0] - data.range[0], data.range[0] - inner[0],
                                      data.range[1] - outer[1], inner[1] - data.range[1]});
    if (overhang <= tuning::overhang * std::min(high - low, data.range[1] - data.range[0]) &&
        related_to_data(thinned<Scalar>(x, 1024)))
      return;
    meter.forget();
    fail("this model does not make this data: the data's values run from ", data.range[0], " to ",
         data.range[1], " and the model's from ", low, " to ", high, ", and the two lie ",
         std::round(100 * share),
         "% of their spread apart. Check the data's scale and order, and the model's prediction type and "
         "time");
  }

  int long_steps_;
  Index runs_ = 0;
  Batch<Scalar> rough_;
  std::vector<Piece> pieces_;
  std::optional<Sketch<Scalar>> own_sketch_;
  std::optional<Profile<Scalar>> stand_in_;
  std::optional<LongRuns<Scalar>> long_runs_;
  std::optional<Study<Scalar>> study_;
};

}  // namespace chardiff::detail
