#!/usr/bin/env bash
# Runs the core's tests under the address, undefined-behaviour and thread sanitizers (GCC on Linux).
set -euo pipefail
python=$(realpath -s "${1:-python}")
cd "$(dirname "$0")/.."
for sanitizers in address,undefined thread; do
  target=$PWD/build/sanitized-${sanitizers%,*}
  "$python" -m pip install --quiet --no-deps --upgrade --target "$target" . \
    --config-settings=build-dir="$target-build" --config-settings=cmake.define.UNBRAID_SANITIZE="$sanitizers"
  runtime=$(c++ -print-file-name="lib${sanitizers:0:1}san.so")
  # -S keeps an editable install from taking the place of this build.
  # The thread sanitizer needs address randomisation off, and cannot follow the threads of polars' allocator.
  setarch -R env _RJEM_MALLOC_CONF=background_thread:false \
    PYTHONPATH="$target:$("$python" -c 'import site; print(site.getsitepackages()[0])')" \
    LD_PRELOAD="$runtime $(c++ -print-file-name=libstdc++.so)" OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1 \
    UNBRAID_FUZZ_EXAMPLES=${UNBRAID_FUZZ_EXAMPLES:-2000} "$python" -S -m pytest -q -x --capture=sys \
    tests/test_{core,gaussian,tables,dcor,sinkhorn,tree_import}.py -k "not instruction_sets and not forked and not ctrl_c and not polars"
done
