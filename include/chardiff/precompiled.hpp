// The templates that take longest to compile. The CMake target chardiff::precompiled defines
// CHARDIFF_PRECOMPILED as `extern`, and adds one file to the program in which it is empty. There is no
// include guard, because a unity build reads this in both ways.

#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/condition/posterior.hpp"
#include "chardiff/guide/gradient.hpp"

#ifdef CHARDIFF_PRECOMPILED
namespace chardiff {

CHARDIFF_PRECOMPILED template Result<float> sample(const Model<float>&, const Sampler&,
                                                   const SampleOptions<float>&);
CHARDIFF_PRECOMPILED template Result<float> sample(const Model<float>&, const Calibration<float>&,
                                                   SampleOptions<float>);
CHARDIFF_PRECOMPILED template std::unique_ptr<Guide<float>> Gradient::operator()(const Setting<float>&) const;
CHARDIFF_PRECOMPILED template Sketch<float> make_sketch(const Source<float>&, const SketchOptions<float>&);
CHARDIFF_PRECOMPILED template Calibration<float> calibrate(const Model<float>&, const Request&,
                                                           const Sketch<float>&, const CalibrateOptions&);
CHARDIFF_PRECOMPILED template Calibration<float> calibrate(const Model<float>&, const Request&,
                                                           const CalibrateOptions&);
CHARDIFF_PRECOMPILED template Model<float> posterior(const Model<float>&, const Observation<float>&,
                                                     const PosteriorOptions&);

}  // namespace chardiff
#endif
