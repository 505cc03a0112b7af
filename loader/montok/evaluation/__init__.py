"""Measure a tokenizer on text, and find its faults.

`api` takes the arguments. `inputs`, `groups` and `parallel` settle what is measured on which texts.
`scoring` reads each text once: `counts` -> `metrics` -> `results`, which `tables` and `page` show.
`summaries` sums results up across languages, and `overview` draws that.
`doctor` explains a result. Validation and `extend` share `checks`, which needs no NumPy.

A new metric is a field of `results.Result` and a line in `metrics.result_of`. A column in `tables`
shows it outside JSON.
"""
