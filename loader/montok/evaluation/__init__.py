"""Measure a tokenizer on text, and check its health.

`api` takes the arguments, `corpora` and `entrants` settle who is scored on what, and `evaluating`
runs the passes: `counting` -> `metrics` -> `scoring` -> `results` -> `tables`, `charts`, `page`.
`doctor` explains a result. `health` and `measuring` are the checks that validation shares, and need
no NumPy.
"""
