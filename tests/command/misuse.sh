# Bad input and bad luck: one line, no new file, and the old output intact.
source "$(dirname "$0")/common.sh"

ok sample --model "$plane" --count 1000 --out data.npy
ok sketch data.npy --out sketch
ok calibrate --model "$plane" --sketch sketch --count 256 --steps 2 --out calibration
echo old | tee out.npy >out
draw=(sample --model "$plane" --out out.npy)
fit=(calibrate --model "$plane" --out out)

# A sanitizer cannot start under a memory cap.
if (ulimit -v 1000000 && chardiff --version) &>/dev/null; then
  ulimit -v 1000000
  capped=1
fi

refused "choose from sample, sketch"
refused "unknown command 'smaple'" smaple --count 1
refused "unknown option '--modle' (see chardiff sample --help)" sample --modle "$plane" --out out.npy
refused "--out is required" sketch data.npy
refused "choose from euler-maruyama" "${draw[@]}" --count 1 --solver fast
refused "--count is required" "${draw[@]}"
refused "the file name is empty" "${draw[@]}" --count 1 --calibration ""
for count in 0 -1 1.5 1000000000000 99999999999999999999999; do
  refused "--count: must be a whole number" "${draw[@]}" --count $count
done
refused "--seed: must be" "${draw[@]}" --count 1 --seed -1
refused "--batch: must be" "${draw[@]}" --count 1 --batch 0
refused "at least 64 samples of so short a vector, got 32" "${draw[@]}" --count 100 --batch 32 --guide gradient
refused "--steps: must be" "${draw[@]}" --count 1 --steps 1000000000
refused "--steps: must be" "${fit[@]}" --steps 100000
refused "--count: must be" "${fit[@]}" --count 30000000
refused "must end in .npy or .png" sample --model "$plane" --count 1 --out out
refused "cannot write none/out" sketch data.npy --out none/out
refused "would overwrite the input" sketch data.npy --out ./data.npy
refused "no such file" sample --model none.json --count 1 --out out.npy
refused "channels-last" sketch data.npy --shape 8,8,3 --out out

ok sample --model "$plane" --count 1000 --steps 1 --out collapsed.npy
ok sketch collapsed.npy --out foreign
refused "this model does not make this data" "${fit[@]}" --sketch foreign --count 256 --steps 2

patched data.npy nan.npy 8000 "$nan"
refused "nan.npy: the data is not finite: nan in sample 984" sketch nan.npy --out out
refused "not finite" compare data.npy nan.npy
refused "not finite" "${draw[@]}" --start nan.npy --batch 100
refused "holds 1000 samples" "${draw[@]}" --start data.npy --count 5
refused "shape (2)" sample --model "$root/examples/models/d32.json" --start data.npy --out out.npy
patched data.npy huge.npy 8000 '\x00\x00\x00\x7f'
refused "too large to compare" compare data.npy huge.npy

for file in data.npy sketch calibration; do head -c 5000 $file >short-$file; done
head -c 100 "$plane" >short.json
refused "truncated" sketch short-data.npy --out out
refused "truncated" "${fit[@]}" --sketch short-sketch
refused "truncated" "${draw[@]}" --count 1 --calibration short-calibration
refused "short.json: not valid JSON" sample --model short.json --count 1 --out out.npy
refused "short.json: not valid JSON" "${draw[@]}" --count 1 --config short.json
patched calibration long-header 2 '\xff\xff\xff'
refused "header claims" "${draw[@]}" --count 1 --calibration long-header
patched calibration flipped 5000 'flip'
refused "checksum" "${draw[@]}" --count 1 --calibration flipped
patched calibration newer $(($(grep -abo '"version":"3"' calibration | cut -d: -f1) + 11)) 4
refused "format version is 4" "${draw[@]}" --count 1 --calibration newer
refused "this is a chardiff sketch" "${draw[@]}" --count 1 --calibration sketch

# A limit on file size stands in for a full disk.
chardiff() { (ulimit -f 4 && exec "$command" "$@"); }
refused "cannot write out.npy" "${draw[@]}" --count 10000
refused "cannot write out" sketch data.npy --out out
refused "cannot write out" "${fit[@]}" --sketch sketch --count 256 --steps 2

before=$(folder_state)
"$command" "${draw[@]}" --count 10000000 --steps 1000 &
for _ in {1..200}; do compgen -G '.chardiff-*' >/dev/null && break || sleep 0.05; done
sleep 0.2
check kill -TERM $!
check not wait $!
check [ "$(folder_state)" = "$before" ]

# 128 MB of samples, in less memory than that.
if [[ ${capped-} ]]; then
  chardiff() { (ulimit -d 100000 && exec "$command" "$@"); }
  refused "out of memory" "${draw[@]}" --count 20000000 --batch 20000000
  { printf '['; yes 0, | head -c 30000000; } >long.json
  refused "out of memory" sample --model long.json --count 1 --out out.npy
  ok "${draw[@]}" --count 16000000 --steps 1
  check [ "$(wc -c <out.npy)" -eq 128000128 ]
fi

finish
