"""The steps of a job: plan, inputs, entries with their checks, write. `language` runs them."""
