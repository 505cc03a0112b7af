"""What all work needs of the machine: files, threads, processes, progress and extras."""
