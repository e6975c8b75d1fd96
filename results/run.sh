#!/usr/bin/env bash
# Runs grids into runs/, and writes their tables to results/, both under the current folder.
# Without names it runs them all.
# usage: results/run.sh [TABLE...] [-- OPTIONS FOR EACH bench run]
set -euo pipefail
grids=$(dirname "$0")/grids

tables=()
while (($#)) && [[ $1 != -- ]]; do
  tables+=("$1")
  shift
done
shift || true
if ((${#tables[@]} == 0)); then
  tables=(sst2 sst2-attacks ag_news qnli toxicity {sst2,ag_news,qqp}-literature sst2-{ablation,rank})
  tables+=(sst2-bert) # last, since it stops the script on a machine without a GPU
fi

for name in "${tables[@]}"; do
  if [[ $name == sst2-attacks && -d runs/sst2 && ! -d runs/$name ]]; then
    cp -r runs/sst2 "runs/$name" # it has done the exact searches already
  fi
  bench run --grid "$grids/$name.toml" --out "runs/$name" "$@"
  bench report "runs/$name/summary.json" --out "results/$name" >/dev/null
  rm "results/$name"/{report.html,leaderboard.{tex,csv,json}}
  if [[ $name == sst2-ablation ]]; then
    bench spectrum "runs/$name" --defense finetune --fresh 25
    mkdir -p results/sst2-spectrum
    cp "runs/$name"/spectrum/* results/sst2-spectrum
  fi
done
