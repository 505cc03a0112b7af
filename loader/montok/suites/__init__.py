"""From a name to a verified tokenizer: stores, the catalog and any TOKENIZER argument."""
