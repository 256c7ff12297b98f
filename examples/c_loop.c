/* Runs a calibration from C, or from C++17: c_loop CALIBRATION NOISE.f32 SAMPLES.f32
 * Its "network" is exact for data that is -1 or 1 in each coordinate. The files hold raw floats. */
#include <chardiff/chardiff.h>
#include <math.h>
#include <stdio.h>

enum { most = 1 << 16 };
static float x[most], output[most];

static void network(size_t values, chardiff_level level) {
  for (size_t i = 0; i < values; ++i)
    output[i] = (float)tanh(level.alpha * x[i] / (level.sigma * level.sigma));
}

static int draw(const chardiff_calibration* calibration, size_t count, size_t dimension) {
  chardiff_run* run = chardiff_begin(calibration, x, count, dimension, "x0", 0); /* x holds unit noise. */
  if (run == NULL) return -1;
  chardiff_level level;
  int status;
  while ((status = chardiff_prepare(run, x, &level)) == 1) {
    network(count * dimension, level);
    status = chardiff_advance(run, x, output);
    if (status != 0) break;
  }
  chardiff_end(run);
  return status; /* If it is 0, x holds the samples. */
}

int main(int argc, char** argv) {
  FILE* noise = argc == 4 ? fopen(argv[2], "rb") : NULL;
  if (noise == NULL) return fputs("usage: c_loop CALIBRATION NOISE.f32 SAMPLES.f32\n", stderr), 2;
  const size_t values = fread(x, sizeof(float), most, noise);
  fclose(noise);

  chardiff_calibration* calibration = chardiff_load(argv[1]);
  const size_t dimension = calibration ? chardiff_describe(calibration)->dimension : 0;
  const int failed = dimension == 0 || draw(calibration, values / dimension, dimension) != 0;
  chardiff_free(calibration);
  if (failed) return fprintf(stderr, "%s\n", chardiff_error()), 1;

  FILE* samples = fopen(argv[3], "wb");
  return samples && fwrite(x, sizeof(float), values, samples) == values && fclose(samples) == 0 ? 0 : 1;
}
