"""A job's steps, and what each of them waited for."""
