"""The `checkpoint` pattern, and the saves that `training-read` can make too. Internal."""
