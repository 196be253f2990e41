"""What a build or a check really read and loaded."""
