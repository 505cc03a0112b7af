# Four types, on the sample text. It builds in seconds:
#   montok build examples/sample.yaml --out build/sample

languages: [afr_latn, ben_beng, eng_latn, kaz_cyrl]
corpus: "sample/train/{lang}.txt"
eval: "sample/eval/{lang}.txt"

tokenizers:
  bpe:
    vocab: [300, 350]
    target_tokens: [200]
  unigram: {vocab: [300, 350]}
  superbpe: {vocab: [350], transitions: [0.8, 0.9]}
  spunigram: {vocab: [350]}

floors:
  min_bytes_per_token: 1.1

card:
  credit: montok's sample text, model-written
  data_license: Apache-2.0
  license: apache-2.0
