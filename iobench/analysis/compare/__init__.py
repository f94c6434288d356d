"""Several results side by side: changes, noise, rankings and nights."""
