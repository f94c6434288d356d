"""Result folders, while a command runs and afterwards."""
