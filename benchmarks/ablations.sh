#!/usr/bin/env bash
# The ablation table of docs/results.md. Each training takes up to about ten CPU minutes. Run it again to resume.
set -euo pipefail
[ $# -eq 4 ] || { echo "usage: $0 TRAIN VALIDATION TEST FOLDER" >&2; exit 2; }
training=$1 validation=$2 test=$3 folder=$4
rows=()

train() {  # NAME FLAGS...
    time hsa --workdir "$folder/$1" --config.data.train="$training" --config.data.validation="$validation" \
        --config.train.validation_size=200 --config.train.validate_every=1200 "${@:2}"
}
predict() {  # ROW NAME FLAGS...
    rows+=("$1=$folder/$1.jsonl")
    [ -e "$folder/$1.jsonl" ] || hsa predict --model "$folder/$2" --input "$test" --output "$folder/$1.jsonl" "${@:3}"
}
row() { train "$@"; predict "$1" "$1"; }

likelihood=(--config.stages.likelihood.steps=1200 --config.stages.self_critical.steps=0)
subwords=(--config.vocabulary.kind=subwords --config.vocabulary.size=8000 --config.data.max_summary=120)
refining=(--config.init_from="$folder/base" --config.stages.likelihood.steps=0 --config.stages.self_critical.steps=200)

row base --config hsa:cpu "${likelihood[@]}"
# A second stage is scored at its last step: its best could be step 0, which would hide any harm.
train mixed --config hsa:cpu "${refining[@]}"
predict mixed mixed --step 200
train rl --config hsa:cpu "${refining[@]}" --config.stages.self_critical.gamma=1
predict rl rl --step 200
row flat --config paulus:cpu "${likelihood[@]}" "${subwords[@]}" --config.data.max_tokens=640 --config.model.continuation=3
row no-temporal --config hsa:cpu "${likelihood[@]}" --config.model.intra_temporal=false
row no-decoder --config hsa:cpu "${likelihood[@]}" --config.model.intra_decoder=false
row no-pointer --config hsa:cpu "${likelihood[@]}" --config.model.pointer=false

# Trigram blocking would hide what coverage does.
train see --config see:cpu "${subwords[@]}" --config.decoding.block_trigrams=false \
    --config.stages.likelihood.steps=1200 --config.stages.coverage.steps=200
predict see see --stage likelihood
predict see-coverage see --stage coverage --step 200

hsa compare "${rows[@]}" --references "$test"
