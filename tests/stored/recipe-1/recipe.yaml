languages: [afr_latn]
corpus: "../../../examples/sample/train/{lang}.txt"
eval: "../../../examples/sample/eval/{lang}.txt"
normalize: none
tokenizers:
  bpe: {vocab: [300, 9000], target_tokens: [170]}
  unigram: {vocab: [300]}
  superbpe: {vocab: [320], transitions: [0.9]}
  spbpe: {vocab: [330]}
  spunigram: {vocab: [330]}
floors: {min_bytes_per_token: 0.9}
card:
  credit: montok's sample text, model-written
  license: apache-2.0
