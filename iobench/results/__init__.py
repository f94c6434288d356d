"""Typed measurements and summaries, the Document model, and the stored formats. Internal."""
