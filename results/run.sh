#!/usr/bin/env bash
# Reruns the published grids into runs/, and rewrites results/ from them. README.md says what data/ must hold.
set -euo pipefail

publish() {
  bench report "runs/$1/summary.json" --out "results/$2" >/dev/null
  rm "results/$2"/{report.html,leaderboard.{tex,csv,json}}
}
data=(--data-dir data --synonyms data/counter-fitted/neighbors.json.gz)

bench run --grid cpu --datasets sst2 "${data[@]}"
publish cpu sst2-cpu

for grid in results/grids/*.toml; do
  name=$(basename "$grid" .toml)
  bench run --grid "$grid" "${data[@]}" --out "runs/$name"
  publish "$name" "$name"
done

bench spectrum runs/sst2-ablation --defense finetune --fresh 25
mkdir -p results/sst2-spectrum
cp runs/sst2-ablation/spectrum/* results/sst2-spectrum
