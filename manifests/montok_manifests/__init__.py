"""Names, paths, languages and the manifest schema of a suite. Standard library only."""
