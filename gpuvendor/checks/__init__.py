"""Running the smoke and perf gates of built trials."""
