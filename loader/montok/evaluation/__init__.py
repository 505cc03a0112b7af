"""Measure a tokenizer on text, and find its faults.

`api` checks the arguments. `texts` and `selection` decide which tokenizer is measured on which
text. `counts` tallies a text in one pass, `scoring` turns the tallies into `results`, and `tables`,
`outputs` and `page` show those. `doctor` explains a result from the same tallies. `vocabulary`
describes a vocabulary, with the findings of `token_kinds`. `choice` recommends one of a suite's
tokenizers. Validation and `extend` use `checks` and `normalizer_loss` too.
"""
