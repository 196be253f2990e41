"""Finding what brought a regression: the release or commit of one pin, or the pin of several."""
