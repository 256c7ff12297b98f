/* The C interface: runs a calibration in your own sampling loop, on your own buffer of floats.
 * Link with `pkg-config --cflags --libs chardiff`.
 *
 * A state is x = alpha x0 + sigma noise, with one sample after another. A function that fails returns NULL or
 * -1, and chardiff_error() says why. Threads may share a calibration, but not a run. */
#ifndef CHARDIFF_H
#define CHARDIFF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct chardiff_calibration chardiff_calibration;
typedef struct chardiff_run chardiff_run;

/** Where the network is to be called. `time` is its timestep. */
typedef struct chardiff_level {
  double alpha;
  double sigma;
  double time;
} chardiff_level;

/** What a calibration was made for. The texts last as long as it does. */
typedef struct chardiff_info {
  size_t dimension;      /**< The values in one sample. */
  size_t axes;           /**< The length of `shape`. */
  const size_t* shape;   /**< Of one sample. */
  int calls;             /**< Of the network, in one run. */
  int learned_variance;  /**< If not 0, an output is twice as long: the prediction, then the variance. */
  const char* predicts;  /**< What the network's output stood for. */
  const char* model;     /**< The model's id, which may be empty. */
  const char* condition; /**< The name of its condition, which may be empty. */
} chardiff_info;

/** The cause of this thread's latest failure, as one line. */
const char* chardiff_error(void);

/** Reads a calibration file. */
chardiff_calibration* chardiff_load(const char* path);

const chardiff_info* chardiff_describe(const chardiff_calibration* calibration);

/** Takes NULL too. Runs that have begun may go on. */
void chardiff_free(chardiff_calibration* calibration);

/** Begins a run on `count` samples of `dimension` values, and turns the unit normal noise in x into the first
 * state. `predicts` is what your network gives: "noise", "score", "x0", "v", "flow" or "edm", or NULL for
 * what was calibrated. `seed` is for a solver that draws noise, so give each run another. */
chardiff_run* chardiff_begin(const chardiff_calibration* calibration, float* x, size_t count,
                             size_t dimension, const char* predicts, uint64_t seed);

/** The same for samples of this shape, channels first. It may have other sides than the calibration's, if
 * that serves any size. A calibration from a pipeline that packs its latents, as Flux's does, needs this
 * form: the number of values cannot show their order. */
chardiff_run* chardiff_begin_shaped(const chardiff_calibration* calibration, float* x, size_t count,
                                    size_t axes, const size_t* shape, const char* predicts, uint64_t seed);

/** Returns 1 and sets `level` if the network is to be called on x, and 0 once x holds the samples. */
int chardiff_prepare(chardiff_run* run, float* x, chardiff_level* level);

/** Takes the network's output at that level, and moves x. Returns 0. Each call needs its own
 * chardiff_prepare. */
int chardiff_advance(chardiff_run* run, float* x, const float* output);

/** Takes NULL too. */
void chardiff_end(chardiff_run* run);

#ifdef __cplusplus
}
#endif

#endif
