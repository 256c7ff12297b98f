# What each subcommand does with good input.
source "$(dirname "$0")/common.sh"

ok sample --model "$plane" --count 4000 --steps 40 --out "long run.npy"
check [ "$(field count) $(field model_calls) $(field out)" = '4000 40 "long run.npy"' ]
check [ "$(field solver)" = '"unipc-2"' ]
check below 0 "$(field seconds)"
check [ "$(values "long run.npy" | wc -l)" -eq 8000 ]
ok sample --model "$plane" --count 100 --out points.PNG
check grep -q IHDR points.PNG
ok sample --model "$plane" --count 1 --out $'caf\xe9 "1".npy'
check grep -qF $'"caf\xef\xbf\xbd \\"1\\".npy"' <<<"$report"
check [ -f $'caf\xe9 "1".npy' ]

# A sample depends on the seed and its index alone.
noisy=(sample --model "$plane" --count 64 --solver ddpm --steps 5)
ok "${noisy[@]}" --seed 10 --out whole.npy
for batch in 1 7; do
  ok "${noisy[@]}" --seed 010 --batch $batch --threads 2 --out parts.npy
  check close 1e-6 whole.npy parts.npy
done
ok "${noisy[@]}" --seed 8 --out other.npy
check not close 0.1 whole.npy other.npy

# Each width of vector that the processor allows gives the same samples, from a library of its own.
for hidden in AVX512F AVX2; do
  GLIBC_TUNABLES=glibc.cpu.hwcaps=-$hidden ok "${noisy[@]}" --seed 10 --out narrower.npy
  check close 1e-5 whole.npy narrower.npy
done

# --start sets the count and replaces the seed.
ok sample --model "$plane" --start whole.npy --seed 1 --out a.npy
ok sample --model "$plane" --start whole.npy --seed 2 --batch 5 --out b.npy
check [ "$(field count)" = 64 ]
check close 1e-6 a.npy b.npy

# --config names the run, however the file was saved.
printf '\xef\xbb\xbf{\r\n"_class_name": "DDIMScheduler",\r\n"clip_sample": false, "timestep_spacing": "trailing",\r\n"set_alpha_to_one": true}' >ddim.json
ok sample --model "$plane" --config ddim.json --steps 5 --count 64 --out a.npy
ok sample --model "$plane" --solver ddim --grid trailing --steps 5 --count 64 --out b.npy
check close 1e-4 a.npy b.npy

# Calibration and the guide both bring a coarse run closer to a long one.
coarse=(--model "$plane" --solver ddim --grid quadratic --steps 5)
distance() { ok compare "$1" "long run.npy"; }
ok sample "${coarse[@]}" --count 1000 --seed 1 --out plain.npy
distance plain.npy
plain=$(field sliced_w2)
check below "$(field p_value)" 0.01
ok sample --model "$plane" --count 20000 --steps 40 --seed 5 --out "more data.npy"
ok sketch "more data.npy" --out plane.sketch
check [ "$(field shape)" = '[2]' ]
ok calibrate "${coarse[@]}" --sketch plane.sketch --count 2048 --out plane.calibration
check below "$(field chf_distance_after)" "$(field chf_distance_before)"
ok sample --model "$plane" --calibration plane.calibration --count 1000 --seed 1 --out calibrated.npy
check [ "$(field model_calls)" = 5 ]
distance calibrated.npy
check below "$(field sliced_w2)" "$(awk "BEGIN { print $plain / 2 }")"
ok sample "${coarse[@]}" --calibration plane.calibration --count 1000 --seed 1 --batch 1 --out single.npy
check close 1e-5 calibrated.npy single.npy
ok sample "${coarse[@]}" --guide gradient --count 1000 --seed 1 --out guided.npy
distance guided.npy
check below "$(field sliced_w2)" "$plain"

# A calibration belongs to one run.
replay=(sample --calibration plane.calibration --count 1 --out none.npy)
refused "another model" "${replay[@]}" --model "$root/examples/models/d32.json"
refused "another solver" "${replay[@]}" --model "$plane" --solver unipc-3
refused "another solver" "${replay[@]}" --model "$plane" --eta 0.5
refused "another grid" "${replay[@]}" --model "$plane" --grid karras
refused "another grid" "${replay[@]}" --model "$plane" --steps 6
echo '{"_class_name": "DDIMScheduler", "clip_sample": false, "beta_end": 0.03}' >steeper.json
refused "another schedule" "${replay[@]}" --model "$plane" --config steeper.json

# A solver is fitted unless one is named, and a config names none.
ok calibrate --model "$plane" --config ddim.json --steps 4 --count 64 --out fitted
check [ "$(field solver) $(field kept) $(field model_calls)" = '"fitted" "fitted solver" 4' ]
check below "$(field error_after)" "$(field error_before)"
check below 4 "$(field worth_plain_calls)"
ok sample --model "$plane" --config ddim.json --calibration fitted --count 8 --out a.npy
refused "another solver" sample --model "$plane" --calibration fitted --solver ddim --count 1 --out none.npy
check grep -q '"candidates":{"unipc-2, the default":{"sliced_w2":.*"fitted solver":{[^}]*"outcome":"kept' < <(
  chardiff calibrate --model "$plane" --steps 4 --count 64 --out fitted --json)

# A named sampler is kept. It gets maps from a sketch alone.
ok calibrate "${coarse[@]}" --out named
check grep -q sketch_model <<<"$(field nothing_calibrated)"
ok calibrate "${coarse[@]}" --sketch-model --count 1024 --out named
check [ "$(field solver) $(field kept)" = '"ddim" "all maps"' ]

# The report is a picture, and a bad name for it costs no calibration.
ok calibrate --model "$plane" --steps 4 --count 64 --out fitted --report report.png
check [ "$(head -c 4 report.png | tail -c 3)" = PNG ]
refused "must end in .png" calibrate --model "$plane" --out fitted --report report.txt
refused "are one file" calibrate --model "$plane" --out report.png --report ./report.png

# The adaptive solver ends where a long run does, and Brownian noise where a longer one does.
ok sample --model "$plane" --count 64 --solver adaptive --tolerance 1e-5 --out adaptive.npy
ok sample --model "$plane" --count 64 --solver unipc-3 --grid log-snr --steps 500 --out long.npy
check close 1e-3 adaptive.npy long.npy
refused "chooses its own steps" sample --model "$plane" --count 1 --solver adaptive --steps 5 --out none.npy
refused "needs --solver adaptive" sample --model "$plane" --count 1 --tolerance 0.1 --out none.npy
for steps in 300 900; do
  ok sample --model "$plane" --count 256 --solver ddpm --noise brownian --steps $steps --out $steps.npy
done
check close 0.2 300.npy 900.npy

# A calibration that is cut short leaves its long runs for the next try, which clears them.
slow=(calibrate --model "$root/examples/models/d32.json" --steps 3 --count 8192)
ok "${slow[@]}" --out whole
cost=$(field model_evaluations)
interrupt() {
  local before=$(find "$XDG_CACHE_HOME" -name '*.npy' 2>/dev/null | sort)
  "$command" "${slow[@]}" "$@" --out resumed >/dev/null &
  until [[ $(find "$XDG_CACHE_HOME" -name '*.npy' 2>/dev/null | grep -cvxF "$before") -gt 12 ]] || ! kill -0 $!; do sleep 0.01; done
  check kill -TERM $!
  check not wait $!
}
interrupt
ok "${slow[@]}" --out resumed
check below "$(field model_evaluations)" $((cost - 50000))
for file in whole resumed; do ok sample "${slow[@]:1:2}" --calibration $file --count 8 --out $file.npy; done
check cmp whole.npy resumed.npy
check [ -z "$(find "$XDG_CACHE_HOME" -type f)" ]
# Of those that are never tried again, only the last two stay.
for seed in 1 2 3; do interrupt --seed $seed; done
check [ "$(ls "$XDG_CACHE_HOME/chardiff" | wc -l)" -eq 2 ]

finish
