// The templates that take longest to compile. With CHARDIFF_PRECOMPILED defined as `extern`, a file only
// declares them, and precompiled.cpp beside this header defines them for the whole program. There is no
// include guard, because a unity build reads this in both ways.

#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/condition/posterior.hpp"
#include "chardiff/guide/gradient.hpp"
#include "chardiff/model/mixture.hpp"

#ifdef CHARDIFF_PRECOMPILED
namespace chardiff {

CHARDIFF_PRECOMPILED template class Mixture<float>;
CHARDIFF_PRECOMPILED template Result<float> sample(const Model<float>&, const Sampler&,
                                                   const SampleOptions<float>&);
CHARDIFF_PRECOMPILED template Result<float> sample(const Model<float>&, const Calibration<float>&,
                                                   SampleOptions<float>);
CHARDIFF_PRECOMPILED template std::unique_ptr<Guide<float>> Gradient::operator()(const Setting<float>&) const;
CHARDIFF_PRECOMPILED template std::unique_ptr<Guide<float>> detail::make_paper_guide(Form, double, Index,
                                                                                     const Setting<float>&);
CHARDIFF_PRECOMPILED template std::unique_ptr<Guide<double>> detail::make_paper_guide(Form, double, Index,
                                                                                      const Setting<double>&);
CHARDIFF_PRECOMPILED template std::unique_ptr<detail::FittedRun<float>> detail::make_fitted_run(
    const detail::FittedTable&, Index);
CHARDIFF_PRECOMPILED template std::unique_ptr<detail::FittedRun<double>> detail::make_fitted_run(
    const detail::FittedTable&, Index);
CHARDIFF_PRECOMPILED template Sketch<float> make_sketch(const Source<float>&, const SketchOptions<float>&);
CHARDIFF_PRECOMPILED template Calibration<float> calibrate(const Model<float>&, RunOutline,
                                                           const Sketch<float>&, const CalibrateOptions&);
CHARDIFF_PRECOMPILED template std::vector<Calibration<float>> calibrate_each(const Model<float>&,
                                                                             std::vector<RunOutline>,
                                                                             const CalibrateOptions&);
CHARDIFF_PRECOMPILED template Sketch<float> sketch_model(const Model<float>&, const CalibrateOptions&,
                                                         Index*);
CHARDIFF_PRECOMPILED template Model<float> posterior(const Model<float>&, const Observation<float>&,
                                                     const PosteriorOptions&);

}  // namespace chardiff
#endif
