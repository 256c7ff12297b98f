# Two ranks give what one process gives, and a rank that fails ends the job. The second argument is mpirun.
source "$(dirname "$0")/common.sh"
mpirun=$2
# Open MPI's settings, which other launchers ignore: any user, any number of cores, and no network.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none \
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=127.0.0.1/8 OMPI_MCA_mpi_yield_when_idle=1
export ASAN_OPTIONS=detect_leaks=0 # Open MPI does not free all that it allocates.
ranks() { "$mpirun" -n 2 "$command" "$@"; }

# both NAME ARGUMENTS...: writes one-NAME with one process, and two-NAME with two.
both() {
  ok "${@:2}" --out "one-$1"
  report=$(ranks "${@:2}" --out "two-$1" --json) || failed "two ranks: ${*:2}"
  check [ "$(grep -c seconds <<<"$report")" = 1 ]
}

coarse=(--model "$plane" --solver ddim --grid quadratic --steps 5)
replay() { ok sample --model "$plane" --calibration "$1" --count 1000 --out "$1.npy"; }

both data.npy sample --model "$plane" --solver ddpm --count 4001 --batch 1500
check close 1e-6 one-data.npy two-data.npy

both guided.npy sample "${coarse[@]}" --guide gradient --count 1001
check close 1e-3 one-guided.npy two-guided.npy

both calibration calibrate "${coarse[@]}" --sketch-model --count 1025
replay one-calibration
replay two-calibration
check close 1e-4 one-calibration.npy two-calibration.npy

both fitted calibrate --model "$plane" --steps 4 --count 65
check [ "$(field solver)" = '"fitted"' ]
replay one-fitted
replay two-fitted
check close 1e-4 one-fitted.npy two-fitted.npy

both sketch sketch one-data.npy
for sketch in one-sketch two-sketch; do
  ok calibrate "${coarse[@]}" --count 1024 --sketch $sketch --out from-$sketch
  replay from-$sketch
done
check close 1e-4 from-one-sketch.npy from-two-sketch.npy

# Only the second rank reads the last sample, when the first has begun to write.
patched one-data.npy nan.npy $((128 + 8 * 4000)) "$nan"
echo old >out.npy
before=$(folder_state)
message=$(ranks sample --model "$plane" --start nan.npy --batch 1500 --out out.npy 2>&1) && failed "NaN went unnoticed"
check grep -q "chardiff: nan.npy: the data is not finite: nan in sample 4000" <<<"$message"
ranks sketch nan.npy --out out.npy 2>/dev/null && failed "NaN went unnoticed"
check [ "$(folder_state)" = "$before" ]

# Ranks that were meant as separate jobs are refused.
message=$("$mpirun" -n 1 "$command" sample --model "$plane" --count 10 --seed 1 --out 1.npy : \
  -n 1 "$command" sample --model "$plane" --count 10 --seed 2 --out 2.npy 2>&1) && failed "two jobs ran as one"
check grep -q "chardiff: the MPI ranks were given different arguments" <<<"$message"
check [ "$(folder_state)" = "$before" ]

finish
