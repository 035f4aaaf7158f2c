"""Arrays in, intervals out. Nothing here knows of a model or a map."""
