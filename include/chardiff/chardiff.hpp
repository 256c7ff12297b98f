#pragma once

/// The core of the library, which needs no compiled library. Files, ONNX Runtime and MPI have their own
/// headers in io/, onnx/ and mpi/.

#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/chf/ecf.hpp"
#include "chardiff/chf/frequencies.hpp"
#include "chardiff/condition/classifier_free.hpp"
#include "chardiff/condition/conditional.hpp"
#include "chardiff/condition/dps.hpp"
#include "chardiff/condition/posterior.hpp"
#include "chardiff/condition/steering.hpp"
#include "chardiff/guide/drift.hpp"
#include "chardiff/guide/gradient.hpp"
#include "chardiff/metric/features.hpp"
#include "chardiff/metric/two_sample.hpp"
#include "chardiff/model/mixture.hpp"
#include "chardiff/model/model.hpp"
#include "chardiff/model/wrappers.hpp"
#include "chardiff/ode/adaptive.hpp"
#include "chardiff/ode/likelihood.hpp"
#include "chardiff/precompiled.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "chardiff/solver/defaults.hpp"
