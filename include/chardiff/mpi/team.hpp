#pragma once

#include <mpi.h>

#include <algorithm>

#include "chardiff/core/team.hpp"

namespace chardiff::mpi {

/// The ranks of a communicator as a Team. MPI must be initialised, with at least MPI_THREAD_FUNNELED. A rank
/// that catches an Error should call MPI_Abort, because the others may be waiting for its sums.
inline Team make_team(MPI_Comm communicator = MPI_COMM_WORLD) {
  int rank = 0;
  int size = 1;
  MPI_Comm_rank(communicator, &rank);
  MPI_Comm_size(communicator, &size);
  return {rank, size, [communicator](std::span<double> values) {
            constexpr std::size_t most = 1 << 26;  // MPI counts in int.
            for (std::size_t first = 0; first < values.size(); first += most) {
              const auto count = static_cast<int>(std::min(most, values.size() - first));
              require(MPI_Allreduce(MPI_IN_PLACE, &values[first], count, MPI_DOUBLE, MPI_SUM, communicator) ==
                          MPI_SUCCESS,
                      "the sum over the ranks failed");
            }
          }};
}

}  // namespace chardiff::mpi
