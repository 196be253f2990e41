"""From traces to the evidence graph. What is made here are facts, and `verdict` says what they mean."""
