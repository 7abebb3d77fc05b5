"""What the measuring commands share: the corpus, timed runs, profile comparison and generated inputs."""
